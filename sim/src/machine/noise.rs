//! Operating-system noise and late arrival.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use gatherkit::Layout;
use gatherkit::text::suggest;

use super::arrivals::Arrivals;
use super::units::parse_time;
use crate::{SimError, Time};

/// Presets, by name. Every figure in them is assumed: docs/machines.md has the reasoning.
const PRESETS: [(&str, &str); 3] = [
    ("none", ""),
    (
        "asci-q",
        "period=125ms,duration=1ms,cpus=1+period=30s,duration=10ms,cpus=1\
         +period=60s,duration=200ms,cpus=1,nodes=32",
    ),
    ("timer-tick", "period=1ms,duration=5us"),
];
const KEYS: [&str; 7] = [
    "period", "duration", "cpus", "nodes", "late", "ranks", "arrivals",
];

/// What disturbs the CPUs. The default is nothing.
///
/// It is written as terms joined by `+`. A term is a preset (`none`, `asci-q`, `timer-tick`), a
/// late arrival (`late=5us`: each rank starts up to that late; `late=5us,ranks=0,8-15`: those start
/// exactly that late), a file of such times (`arrivals=FILE`), or a source of interruptions
/// (`period=1ms,duration=25us`, which `cpus=1` keeps to the first CPU of a node and `nodes=32`
/// to every 32nd node).
///
/// ```
/// let noise: gatherkit_sim::Noise = "asci-q+late=5us".parse()?;
/// assert!(!noise.is_none());
/// # Ok::<(), gatherkit_sim::NoiseError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Noise {
    text: String,
    sources: Vec<Source>,
    late: Time,
    arrivals: Arc<Arrivals>,
}

/// Takes a CPU away once in each period, at a random moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Source {
    period: u64,
    duration: u64,
    cpus: u32,
    nodes: u32,
}

/// Why some text does not describe noise.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{given}` is not noise: {reason}")]
pub struct NoiseError {
    given: String,
    reason: String,
}

impl Noise {
    /// Whether it leaves every run undisturbed.
    pub fn is_none(&self) -> bool {
        self.sources.is_empty() && self.late == Time::ZERO && self.arrivals.times.is_empty()
    }

    /// Nothing but each rank's start.
    pub(crate) fn starting_at(times: &[Time]) -> Self {
        let mut noise = Self::default();
        Arc::make_mut(&mut noise.arrivals).times = times.to_vec();
        noise
    }

    /// The files that it was read from.
    pub fn files(&self) -> &[PathBuf] {
        &self.arrivals.files
    }

    /// Tells it from any other noise, even after a file of it has changed.
    pub(crate) fn identity(&self) -> String {
        let times = self
            .arrivals
            .times
            .iter()
            .map(|it| format!(" {}", it.as_ps()));
        self.to_string() + &String::from_iter(times)
    }

    /// Returns the text in lower case, but for the names of files.
    fn add_terms(&mut self, text: &str) -> Result<String, String> {
        let (mut terms, mut shown) = (Vec::from_iter(text.split('+')), Vec::new());
        while !terms.is_empty() {
            let term = terms.remove(0);
            let (key, value) = term.split_once('=').unwrap_or_default();
            if !key.trim().eq_ignore_ascii_case("arrivals") {
                shown.push(term.to_lowercase());
                if !term.trim().is_empty() {
                    self.add_term(&term.to_lowercase())?;
                }
                continue;
            }
            // A file's name may have a `+` of its own.
            let path = |more: usize| {
                [&[value], &terms[..more]]
                    .concat()
                    .join("+")
                    .trim()
                    .to_owned()
            };
            let more = (0..=terms.len()).rfind(|&more| Path::new(&path(more)).is_file());
            let path = path(more.unwrap_or(0));
            terms.drain(..more.unwrap_or(0));
            Arc::make_mut(&mut self.arrivals).add_file(&path)?;
            shown.push(format!("arrivals={path}"));
        }
        Ok(shown.join("+"))
    }

    fn add_term(&mut self, term: &str) -> Result<(), String> {
        let (mut period, mut duration, mut cpus, mut nodes) = (None, None, None, None);
        let (mut late, mut ranks) = (None, Vec::new());
        for setting in term.split([',', ':']).map(str::trim) {
            if !ranks.is_empty() && setting.starts_with(|c: char| c.is_ascii_digit()) {
                ranks.push(setting);
                continue;
            }
            let Some((key, value)) = setting.split_once('=') else {
                let preset = PRESETS.iter().find(|p| p.0 == setting).ok_or_else(|| {
                    let hint = suggest(setting, PRESETS.map(|preset| preset.0));
                    format!("`{setting}` is neither key=value nor a preset; {hint}")
                })?;
                self.add_terms(preset.1)?;
                continue;
            };
            let time = || parse_time(value).map_err(|why| format!("{setting}: {why}"));
            let count = || match value.trim().parse() {
                Ok(count @ 1..) => Ok(Some(count)),
                _ => Err(format!("{setting}: expected a whole number from 1")),
            };
            match key.trim() {
                "period" => period = Some(time()?.as_ps()),
                "duration" => duration = Some(time()?.as_ps()),
                "cpus" => cpus = count()?,
                "nodes" => nodes = count()?,
                "late" => late = Some(time()?),
                "ranks" | "rank" => ranks.push(value),
                "arrivals" => return Err("`arrivals` is a term of its own, after a +".to_owned()),
                key => return Err(format!("unknown key `{key}`; {}", suggest(key, KEYS))),
            }
        }
        match late {
            Some(late) if ranks.is_empty() => self.late = late,
            None if !ranks.is_empty() => return Err("`ranks` needs `late` beside it".to_owned()),
            _ => {}
        }
        for ranks in ranks {
            Arc::make_mut(&mut self.arrivals).add_ranks(ranks, late.unwrap_or_default())?;
        }
        match (period, duration) {
            (None, None) if cpus.or(nodes).is_none() => {}
            (Some(..1_000), Some(_)) => return Err("the period is below 1 ns".to_owned()),
            (Some(_), Some(0)) => {}
            (Some(period), Some(duration)) => self.sources.push(Source {
                period,
                duration,
                cpus: cpus.unwrap_or(u32::MAX),
                nodes: nodes.unwrap_or(1),
            }),
            _ => return Err("a source needs both a period and a duration".to_owned()),
        }
        Ok(())
    }
}

impl FromStr for Noise {
    type Err = NoiseError;

    fn from_str(given: &str) -> Result<Self, NoiseError> {
        let fail = |reason| NoiseError {
            given: given.to_owned(),
            reason,
        };
        let mut noise = Self::default();
        let text = noise.add_terms(given.trim()).map_err(fail)?;
        if noise.sources.iter().map(Source::share).sum::<f64>() > 0.9 {
            return Err(fail("it would take more than 90% of a CPU".to_owned()));
        }
        if !noise.is_none() {
            noise.text = text;
        }
        Ok(noise)
    }
}

impl fmt::Display for Noise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_none() { "none" } else { &self.text })
    }
}

impl Source {
    fn share(&self) -> f64 {
        self.duration as f64 / self.period as f64
    }

    /// The start and end of the first interruption that ends after `time`.
    fn next(&self, key: u64, time: u64) -> (u64, u64) {
        // With a phase of their own, the CPUs' periods do not all begin with the run.
        let phase = below(key, self.period);
        let shifted = time.saturating_add(phase);
        let in_period = |index: u64| {
            let offset = below(mix(key, index), self.period - self.duration);
            let start = index.saturating_mul(self.period).saturating_add(offset);
            (start, start.saturating_add(self.duration))
        };
        let index = shifted / self.period;
        let (start, end) = match in_period(index) {
            (_, end) if end <= shifted => in_period(index + 1),
            pending => pending,
        };
        if end == u64::MAX {
            return (u64::MAX, u64::MAX);
        }
        (start.saturating_sub(phase), end - phase)
    }
}

/// A CPU of the machine: its node, and its place there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu {
    pub(crate) node: u32,
    pub(crate) index: u32,
}

/// One draw of some noise. It is a function of seed, CPU and time alone, with no state, so every
/// algorithm meets the same interruptions.
#[derive(Clone, Copy)]
pub(crate) struct Detours<'a> {
    noise: &'a Noise,
    seed: u64,
}

impl<'a> Detours<'a> {
    /// Work that spans more periods of a source than this loses the source's mean share.
    const MOST_PERIODS: u64 = 1_000;

    pub(crate) fn new(noise: &'a Noise, seed: u64) -> Self {
        Self { noise, seed }
    }

    pub(crate) fn is_none(&self) -> bool {
        self.noise.is_none()
    }

    fn key(&self, cpu: Cpu) -> u64 {
        mix(mix(self.seed, cpu.node.into()), cpu.index.into())
    }

    /// Whether the job has the ranks that the noise names.
    pub(crate) fn check(&self, layout: &Layout) -> Result<(), SimError> {
        (self.noise.arrivals.check(layout.ranks())).map_err(SimError::Unsupported)
    }

    /// When `rank`, which is on `cpu`, enters the collective.
    pub(crate) fn arrival(&self, rank: u32, cpu: Cpu) -> Time {
        Time::from_ps(below(self.key(cpu), self.noise.late.as_ps())) + self.noise.arrivals.of(rank)
    }

    /// When `work` that is ready at `start` ends, and until when the CPU is then left alone.
    pub(crate) fn finish(&self, cpu: Cpu, start: Time, work: Time) -> (Time, Time) {
        let key = self.key(cpu);
        let sources = (0..).zip(&self.noise.sources);
        let sources =
            sources.filter(|(_, s)| cpu.index < s.cpus && cpu.node.is_multiple_of(s.nodes));
        let is_fine = |source: &Source| work.as_ps() / source.period > Self::MOST_PERIODS;
        let fine = sources.clone().filter(|(_, source)| is_fine(source));
        let lost: f64 = fine.map(|(_, source)| source.share()).sum();
        let extra = (work.as_ps() as f64 * lost / (1.0 - lost)) as u64;

        let (mut time, mut left) = (start.as_ps(), work.as_ps().saturating_add(extra));
        loop {
            let coarse = sources.clone().filter(|(_, source)| !is_fine(source));
            let next = coarse.map(|(n, s)| s.next(mix(key, n), time)).min();
            let (from, to) = next.unwrap_or((u64::MAX, u64::MAX));
            let end = time.saturating_add(left);
            if end <= from {
                let quiet_until = if lost > 0.0 { 0 } else { from };
                return (Time::from_ps(end), Time::from_ps(quiet_until));
            }
            left -= from.saturating_sub(time);
            time = to;
        }
    }
}

/// SplitMix64's output function, over two words.
fn mix(key: u64, word: u64) -> u64 {
    let step = word.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mut x = key.wrapping_mul(0xD134_2543_DE82_EF95).wrapping_add(step);
    x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

fn below(random: u64, limit: u64) -> u64 {
    ((u128::from(random) * u128::from(limit)) >> 64) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    const CPU: Cpu = Cpu { node: 3, index: 1 };

    fn finish(noise: &str, cpu: Cpu, start: Time, work: Time) -> Time {
        let noise = noise.parse().unwrap();
        Detours::new(&noise, 7).finish(cpu, start, work).0
    }

    #[test]
    fn takes_its_share_of_long_work() {
        for ms in [900, 900_000] {
            let work = Time::from_ns(ms * 1_000_000);
            let end = finish("period=1ms,duration=100us", CPU, Time::ZERO, work);
            assert!((work.as_ns() / end.as_ns() - 0.9).abs() < 1e-3, "{end}");
        }
    }

    #[test]
    fn does_not_depend_on_how_work_is_cut() {
        let noise = "period=10us,duration=3us+period=7us,duration=1us";
        let piece = Time::from_ns(1_300);
        let in_pieces = (0..100).fold(Time::ZERO, |time, _| finish(noise, CPU, time, piece));
        assert_eq!(in_pieces, finish(noise, CPU, Time::ZERO, piece * 100));
    }

    #[test]
    fn keeps_to_its_cpus_and_nodes() {
        let work = Time::from_ns(50_000);
        let noise = "period=10us,duration=3us,cpus=1,nodes=4";
        let hit = |node, index| finish(noise, Cpu { node, index }, Time::ZERO, work) > work;
        assert_eq!([hit(8, 0), hit(8, 1), hit(9, 0)], [true, false, false]);
    }

    #[test]
    fn saturates_at_the_end_of_time() {
        let nearly = Time::MAX - Time::from_ns(10);
        let end = finish("timer-tick", CPU, nearly, Time::from_ns(50));
        assert_eq!(end, Time::MAX);
    }

    #[test]
    fn errors_name_the_cause() {
        let error = |text: &str| text.parse::<Noise>().unwrap_err().to_string();
        assert!(error("asciq").contains("did you mean `asci-q`"));
        assert!(error("perod=1ms").contains("did you mean `period`"));
        assert!(error("period=1ms").contains("both"));
        assert!(error("period=1ms,duration=2ms").contains("90%"));
        assert!(error("late=5").contains("units"));
        assert!(error("ranks=3").contains("needs `late`"));
        assert!(error("late=1us,ranks=5-3").contains("`5-3` is not a rank"));
        assert!(error("late=1us,ranks=0-99999999999").contains("limit"));
    }
}
