mod fitting;
mod reading;
mod starting;

use gatherkit::Registry;

use super::{CalibrateError, Calibration, Calibrator, Setup};

const LATENCY: &str = "# OSU MPI Latency Test v7.4\n# Size       Avg Latency(us)\n";
const BANDWIDTH: &str = "# OSU MPI Bandwidth Test v7.4\n# Size      Bandwidth (MB/s)\n";
const ALLGATHER: &str = "# OSU MPI Allgather Latency Test v7.4\n# Size       Avg Latency(us)\n";

/// A table of the sizes 4ⁿ.
fn table(head: &str, powers: std::ops::Range<u32>, value: impl Fn(f64) -> f64) -> String {
    let row = |bytes: u32| format!("{bytes:<10}{:18.2}\n", value(bytes.into()));
    head.to_owned() + &String::from_iter(powers.map(|power| row(4u32.pow(power))))
}

fn calibrate(files: &[(&str, &Setup)]) -> Result<Calibration, CalibrateError> {
    let registry = Registry::builtin();
    let mut calibrator = Calibrator::new(&registry).with_nodes(64);
    for (text, setup) in files {
        calibrator.add("out", text, setup)?;
    }
    calibrator.fit()
}
