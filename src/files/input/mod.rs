//! Counts and placements as people give them: typed, named, or in a file.

mod counts;
mod hosts;
mod placement;
mod ranks;
mod skew;
#[cfg(test)]
mod tests;

pub use counts::Counts;
pub use hosts::{compress_hosts, count_hosts, expand_hosts};
pub use placement::Placement;

/// Why counts or a placement cannot be read. The message names the place and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct InputError {
    message: String,
}

impl InputError {
    fn new(message: impl ToString) -> Self {
        Self {
            message: message.to_string(),
        }
    }
}

impl From<crate::table::TableError> for InputError {
    fn from(error: crate::table::TableError) -> Self {
        Self::new(error)
    }
}

/// The text that the readers see: neither comments nor letter case matter.
fn bare(text: &str) -> String {
    crate::table::uncommented(text).to_lowercase()
}

/// Reads the file that `argument` names with `parse`. If there is none, the argument may as well
/// be one of `names` misspelt.
fn from_file<T>(
    argument: &str,
    names: &[&str],
    parse: fn(&str) -> Result<T, InputError>,
) -> Result<T, InputError> {
    let text = crate::text::read_file(argument).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound if !argument.contains(['/', '.']) => {
            let name = argument.split(':').next().unwrap_or(argument);
            let hint = crate::text::suggest(name, names.iter().copied());
            InputError::new(format_args!(
                "`{argument}` is not a list, a file or a known name: {hint}"
            ))
        }
        _ => InputError::new(error),
    })?;
    parse(&text).map_err(|error| InputError::new(format_args!("{argument}: {error}")))
}

/// Whether an argument is a list of numbers, and not the name of a file.
fn is_list(argument: &str) -> bool {
    let numeric = argument
        .trim_start_matches([' ', '[', '-'])
        .starts_with(|c: char| c.is_ascii_digit());
    numeric && !std::path::Path::new(argument).is_file()
}
