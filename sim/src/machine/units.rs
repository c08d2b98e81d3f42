//! Durations and bandwidths as people write them.

use super::time::Time;

/// A bandwidth, held as the time that a byte takes, in units of 2⁻²⁴ ps. Greater is slower.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pace(u64);

impl Pace {
    /// Unlimited bandwidth.
    pub(crate) const FREE: Self = Self(0);
    const SHIFT: u32 = 24;
    const ONE_BYTE_A_SECOND: f64 = 1e12 * (1u64 << Self::SHIFT) as f64;

    pub(crate) fn from_bandwidth(bytes_per_second: f64) -> Self {
        Self((Self::ONE_BYTE_A_SECOND / bytes_per_second).round() as u64)
    }

    /// In bytes a second.
    pub(crate) fn bandwidth(self) -> f64 {
        Self::ONE_BYTE_A_SECOND / self.0 as f64
    }

    /// Whether it was slowed without limit, as a link that is down is.
    pub(crate) fn is_down(self) -> bool {
        self.0 == u64::MAX
    }

    pub(crate) fn slowed(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as u64)
    }

    /// Rounds up, so that the pieces of a message never take less than the whole.
    #[inline(always)]
    pub(crate) fn time(self, bytes: u64) -> Time {
        let scaled = u128::from(bytes) * u128::from(self.0) + ((1 << Self::SHIFT) - 1);
        Time::from_ps(u64::try_from(scaled >> Self::SHIFT).unwrap_or(u64::MAX))
    }
}

/// The kind of a quantity that can change by any small amount.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    Seconds,
    BytesPerSecond,
    /// A number with no unit written, such as a share or a factor, with its least and its greatest value.
    Ratio(f64, f64),
}

impl Unit {
    /// Values that a machine file is sure to take.
    pub(crate) fn range(self) -> (f64, f64) {
        match self {
            Self::Seconds => (0.0, 1e3),
            Self::BytesPerSecond => (2e3, 1e14),
            Self::Ratio(least, most) => (least, most),
        }
    }

    /// Four figures, and the size and the name of their unit.
    fn figures(self, value: f64) -> (f64, f64, &'static str) {
        let (scale, name) = match self {
            Self::Seconds if value < 1e-12 => return (0.0, 0.0, " ns"),
            Self::Seconds if value < 1e-6 => (1e-9, " ns"),
            Self::Seconds => (1e-6, " us"),
            Self::BytesPerSecond if value < 1e9 => (1e6, " MB/s"),
            Self::BytesPerSecond => (1e9, " GB/s"),
            Self::Ratio(..) if value < 1e-9 => return (0.0, 0.0, ""),
            Self::Ratio(..) => (1.0, ""),
        };
        let figures = format!("{:.3e}", value / scale).parse();
        (figures.unwrap_or(value / scale), scale, name)
    }

    pub(crate) fn round(self, value: f64) -> f64 {
        let (figures, scale, _) = self.figures(value);
        figures * scale
    }

    pub(crate) fn write(self, value: f64) -> String {
        let (figures, _, name) = self.figures(value);
        format!("{figures}{name}")
    }

    pub(crate) fn to_toml(self, value: f64) -> String {
        match self {
            Self::Ratio(..) => self.write(value),
            _ => format!("\"{}\"", self.write(value)),
        }
    }

    pub(crate) fn parse(self, text: &str) -> Result<f64, String> {
        match self {
            Self::Seconds => parse_time(text).map(|time| time.as_ps() as f64 / 1e12),
            Self::BytesPerSecond => parse_bandwidth(text),
            Self::Ratio(least, most) => {
                let number = Some(parse_number(text)?).filter(|n| (least..=most).contains(n));
                number.ok_or_else(|| format!("expected a number from {least} to {most}"))
            }
        }
    }
}

/// Reads a number with a decimal point or a decimal comma.
pub(crate) fn parse_number(text: &str) -> Result<f64, String> {
    let text = text.trim();
    // Past the first comma, digits in threes are thousands, and anything else is another value.
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    if let [first, rest @ ..] = &Vec::from_iter(text.split(','))[..]
        && (rest.len() > 1 || !rest.is_empty() && first.contains(char::is_alphabetic))
    {
        return Err(
            match rest.iter().all(|part| part.len() == 3 && is_digits(part)) {
                true => "write it without marks between the thousands".to_owned(),
                false => "expected one value, not a list".to_owned(),
            },
        );
    }
    if let Some((whole, fraction)) = text.split_once(',')
        && is_digits(fraction)
        && fraction.len() == 3
        && fraction.bytes().all(|digit| digit.is_ascii_digit())
        && whole != "0"
    {
        return Err(format!(
            "the comma could mark thousands or decimals; write {whole}{fraction} or {whole}.{fraction}"
        ));
    }
    match text.replace(',', ".").replace('_', "").parse::<f64>() {
        Ok(number) if number < 0.0 => Err("it cannot be negative".to_owned()),
        Ok(number) if number.is_finite() => Ok(number),
        _ => Err("expected a number".to_owned()),
    }
}

/// The number, and the unit without spaces.
fn split_unit(text: &str, example: &str) -> Result<(f64, String), String> {
    let Some(last_digit) = text.rfind(|c: char| c.is_ascii_digit()) else {
        return Err(format!("expected a number and a unit, such as {example}"));
    };
    let (number, unit) = text.split_at(last_digit + 1);
    Ok((parse_number(number)?, unit.split_whitespace().collect()))
}

/// Reads a duration of at most an hour.
pub(crate) fn parse_time(text: &str) -> Result<Time, String> {
    let (number, unit) = split_unit(text, "21 ns")?;
    let ns = match unit.to_lowercase().as_str() {
        "" if number == 0.0 => 0.0,
        "ps" => 1e-3,
        "ns" | "nsec" => 1.0,
        "us" | "µs" | "μs" | "usec" => 1e3,
        "ms" | "msec" => 1e6,
        "s" | "sec" => 1e9,
        _ => return Err("a time needs one of the units ps, ns, us, ms and s".to_owned()),
    };
    if number * ns > 3.6e12 {
        return Err("it is longer than the limit of 3600 s".to_owned());
    }
    Ok(Time::from_ns_f64(number * ns))
}

/// Reads a bandwidth in bytes a second. `MB/s` is 10⁶ bytes, `MiB/s` 2²⁰, and `Mb/s` 10⁶ bits.
pub(crate) fn parse_bandwidth(text: &str) -> Result<f64, String> {
    if text.trim().eq_ignore_ascii_case("unlimited") {
        return Ok(f64::INFINITY);
    }
    let (number, unit) = split_unit(text, "900 MB/s")?;
    let unknown = || "a bandwidth needs a unit such as MB/s, GB/s, GiB/s or Gbit/s".to_owned();
    let lower = unit.to_ascii_lowercase();
    let amount = ["/s", "/sec", "ps"]
        .iter()
        .find_map(|second| lower.strip_suffix(second))
        .ok_or_else(unknown)?;
    let (power, rest) = match amount.chars().next().and_then(|c| "kmgt".find(c)) {
        Some(position) => (position as i32 + 1, &amount[1..]),
        None => (0, amount),
    };
    let decimal = 1e3f64.powi(power);
    let scale = match rest {
        "ib" if power > 0 => 1024f64.powi(power),
        "byte" | "bytes" => decimal,
        "bit" | "bits" => decimal / 8.0,
        "b" if unit.contains('B') => decimal,
        "b" if unit.starts_with(char::is_uppercase) || lower.ends_with("ps") => decimal / 8.0,
        "b" => {
            let prefix = amount[..amount.len() - 1].to_uppercase();
            return Err(format!(
                "`{unit}` could be bytes or bits; write {prefix}B/s or {prefix}bit/s"
            ));
        }
        _ => return Err(unknown()),
    };
    let bandwidth = number * scale;
    if !(1e3..=1e15).contains(&bandwidth) {
        return Err("a bandwidth lies between 1 kB/s and 1000 TB/s, or is `unlimited`".to_owned());
    }
    Ok(bandwidth)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_times() {
        for text in ["1.5 us", "1,5µs", "1500 NS", " 1.5e-3 ms ", "1_500 ns"] {
            assert_eq!(parse_time(text), Ok(Time::from_ns(1_500)), "{text}");
        }
        for text in ["21", "-1 ns", "1,500 ns", "ns", "3 MB/s", "1e99 s", ""] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn tells_bits_from_bytes() {
        for text in [
            "12.5 GB/s",
            "100 Gb/s",
            "100 gbps",
            "100 GBIT/S",
            "12500 MB / s",
        ] {
            assert_eq!(parse_bandwidth(text), Ok(12.5e9), "{text}");
        }
        assert_eq!(parse_bandwidth("1 MiB/s"), Ok(1_048_576.0));
        assert!(parse_bandwidth("9 gb/s").unwrap_err().contains("or bits"));
        for text in ["900", "0 MB/s", "900 MB", "9 é/s"] {
            assert!(parse_bandwidth(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_pace_is_exact_for_round_rates_and_saturates() {
        let pace = Pace::from_bandwidth(1e9);
        assert_eq!(pace.time(4_096), Time::from_ns(4_096));
        assert_eq!(pace.time(u64::MAX), Time::MAX);
        assert_eq!(Pace::from_bandwidth(f64::INFINITY), Pace::FREE);
    }
}
