//! The matrix of `nvidia-smi topo -m`: how each GPU and NIC of a node reaches each other one.

use gatherkit::table::{Line, TableError, lines};

use super::shown;

const MAX_DEVICES: usize = 256;
const MAX_GPUS: usize = 64;

/// What lies between two devices, the nearest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Path {
    Itself,
    NvLinks(u32),
    /// `PIX`: one PCIe switch.
    Switch,
    /// `PXB`: several.
    Switches,
    /// `PHB`: a host bridge.
    Bridge,
    /// `NODE`: two host bridges of one NUMA domain.
    Domain,
    /// `SYS`: the links between domains.
    System,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Matrix {
    /// For each GPU, the path to each GPU and then to each NIC.
    pub(super) paths: Vec<Vec<Path>>,
    /// As the driver calls them, such as `mlx5_0`.
    pub(super) nics: Vec<String>,
    /// For each GPU, its nearest CPUs or NUMA domain, if they are stated.
    pub(super) affinities: Vec<Option<String>>,
}

/// Pasting keeps the codes that underline the header, but often loses their escape character.
fn cells(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|c: char| c.is_whitespace() || "|;,\"".contains(c));
    let words = words.map(|word| {
        word.rsplit("[4m")
            .next()
            .unwrap_or(word)
            .trim_end_matches("[0m")
    });
    words.filter(|word| word.contains(char::is_alphanumeric))
}

fn is_gpu(name: &str) -> bool {
    name.strip_prefix("gpu")
        .is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Whether it is the header, or the first row.
pub(super) fn is_own(line: &str) -> bool {
    let mut cells = cells(line);
    cells.next() == Some("gpu0")
        && cells
            .next()
            .is_some_and(|next| next == "x" || is_heading(next))
}

fn is_heading(cell: &str) -> bool {
    cell == "cpu" || ["gpu", "nic", "mlx"].iter().any(|it| cell.starts_with(it))
}

fn path(cell: &str) -> Option<Path> {
    Some(match cell {
        "x" => Path::Itself,
        "pix" => Path::Switch,
        "pxb" => Path::Switches,
        "phb" => Path::Bridge,
        "node" => Path::Domain,
        "sys" | "soc" => Path::System,
        _ => Path::NvLinks(
            cell.strip_prefix("nv")?
                .parse()
                .ok()
                .filter(|it| (1..=64).contains(it))?,
        ),
    })
}

impl Matrix {
    pub(super) fn read(text: &str) -> Result<Self, TableError> {
        let mut found: Option<Self> = None;
        let mut lines = lines(text).filter(|line| cells(line.text).next().is_some());
        while let Some(header) = lines.find(|line| is_own(line.text)) {
            // The matrices of `topo -p2p` have no column after the devices' and hold other words.
            let is_other = |row: Line| {
                cells(row.text)
                    .take(MAX_DEVICES)
                    .any(|it| ["ok", "cns", "gns", "tns", "ns"].contains(&it))
            };
            if lines.clone().next().is_some_and(is_other) {
                lines.next();
                continue;
            }
            let matrix = Self::read_one(header, &mut lines)?;
            if found.get_or_insert_with(|| matrix.clone()) != &matrix {
                return Err(header.error(
                    "this matrix differs from the first, and a machine has one kind of node",
                ));
            }
        }
        let other = "this matrix shows peer access: give that of `nvidia-smi topo -m`";
        let mut matrix = found.ok_or_else(|| TableError::whole(other))?;
        for (label, name) in text.lines().filter_map(|line| line.trim().split_once(':')) {
            let mut labelled = matrix
                .nics
                .iter_mut()
                .filter(|nic| label.starts_with("nic") && *nic == label);
            if let (Some(nic), Some(name)) = (labelled.next(), cells(name).next()) {
                *nic = shown(name);
            }
        }
        Ok(matrix)
    }

    fn read_one<'a>(
        header: Line,
        lines: &mut impl Iterator<Item = Line<'a>>,
    ) -> Result<Self, TableError> {
        let devices = cells(header.text).take_while(|it| !["cpu", "numa", "gpu"].contains(it));
        let devices: Vec<&str> = devices.take(MAX_DEVICES + 1).collect();
        let gpus = devices.iter().take_while(|it| is_gpu(it)).count();
        if devices.get(1) == Some(&"x") {
            return Err(
                header.error("the header, which names the columns, is missing above this row")
            );
        }
        if devices.len() > MAX_DEVICES || gpus > MAX_GPUS {
            return Err(header.error(format!(
                "the limits are {MAX_GPUS} GPUs and {MAX_DEVICES} devices"
            )));
        }
        let (mut rows, mut affinities, mut last) = (Vec::<Vec<Path>>::new(), Vec::new(), header);
        for (index, &device) in devices.iter().enumerate() {
            let line = lines.next();
            let mut cells = cells(line.map_or("", |line| line.text));
            match (cells.next() == Some(device), line) {
                (true, Some(line)) => last = line,
                // The GPUs' rows say all that is used.
                _ if index >= gpus => break,
                _ => {
                    return Err(line
                        .unwrap_or(last)
                        .error(format!("the row of {device} is missing here")));
                }
            }
            let mut row = Vec::new();
            for (column, &other) in devices.iter().enumerate() {
                let other = shown(other);
                let cell = cells.next().ok_or_else(|| {
                    last.error(format!("the row ends before the column of {other}"))
                })?;
                let fault = |cause: &str| {
                    last.error(format!(
                        "`{}` in the column of {other} {cause}",
                        shown(cell)
                    ))
                };
                let path = path(cell)
                    .ok_or_else(|| fault("is none of X, NV#, PIX, PXB, PHB, NODE and SYS"))?;
                if (path == Path::Itself) != (column == index) {
                    return Err(fault("is out of place: X belongs on the diagonal"));
                }
                if column < index && rows[column][index] != path {
                    return Err(fault(&format!("differs from what the row of {other} says")));
                }
                row.push(path);
            }
            let rest: Vec<&str> = cells.take(MAX_DEVICES).collect();
            if rest.first().is_some_and(|cell| path(cell).is_some()) {
                return Err(last.error("the row has more cells than the header has devices"));
            }
            // The CPUs, the NUMA domain, and last the domain of the GPU's own memory.
            let own = usize::from(header.text.contains("numa id"));
            let near = rest[..rest.len().saturating_sub(own)]
                .iter()
                .filter(|&&it| it != "n/a");
            affinities
                .push(Some(Vec::from_iter(near.copied()).join(",")).filter(|it| !it.is_empty()));
            rows.push(row);
        }
        rows.truncate(gpus);
        affinities.truncate(gpus);
        let nics = devices[gpus..].iter().map(|it| shown(it)).collect();
        Ok(Self {
            paths: rows,
            nics,
            affinities,
        })
    }
}
