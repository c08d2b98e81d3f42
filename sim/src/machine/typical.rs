//! The costs of a typical machine, for one of which little is known yet.

use super::{PRESET_FILES, PRESETS};

/// What a rank is, and so which library moves its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Software {
    /// A process, with its data in the host's memory.
    Mpi,
    /// A GPU.
    Nccl,
}

impl Software {
    /// The tables that [`tables`](Self::tables) gives.
    pub(crate) const TABLES: [&str; 4] = ["memory", "protocol", "shared_memory", "simulation"];
    const GPU_PRESET: &str = "dgx-h100";

    pub(crate) fn call_overhead(self) -> &'static str {
        match self {
            Self::Mpi => "1 us",
            Self::Nccl => "4 us",
        }
    }

    /// A part of a machine file. No rate in it keeps large messages from filling their links.
    pub(crate) fn tables(self) -> String {
        if self == Self::Mpi {
            return include_str!("typical.toml").to_owned();
        }
        let preset = PRESETS
            .iter()
            .zip(PRESET_FILES)
            .find(|it| *it.0 == Self::GPU_PRESET);
        let (mut text, mut is_wanted) = (String::new(), false);
        for line in preset.expect("it is a preset").1.lines() {
            let setting = line.split('#').next().unwrap_or(line).trim();
            if let Some(heading) = setting.strip_prefix('[') {
                is_wanted = Self::TABLES.iter().any(|table| heading.starts_with(table));
                text.extend(is_wanted.then(|| format!("\n{setting}\n")));
            } else if is_wanted && !setting.is_empty() && !setting.contains("bandwidth") {
                text += &format!("{setting}  # assumed: as on {}\n", Self::GPU_PRESET);
            }
        }
        text.trim_start().to_owned()
    }
}
