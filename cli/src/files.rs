//! The files that a command line names: no output may replace an input or another output.
//!
//! It reads the parsed arguments, so any flag that takes a `PathBuf` is an input unless it is in
//! [`OUTPUTS`].

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use gatherkit::TuningTable;
use gatherkit::input::{Counts, Placement};
use gatherkit_sim::results::{check_writable, destination};
use gatherkit_sim::{Machine, Noise};

/// The flags that write a file, each with the endings of what it writes.
const OUTPUTS: [(&str, &[&str]); 8] = [
    ("output", &["json", "csv"]),
    ("resume", &["json", "csv"]),
    ("table", &["toml"]),
    ("schedule_file", &["json"]),
    ("plot", &["svg"]),
    ("winners", &["svg"]),
    ("report", &["html", "htm"]),
    ("trace", &["json"]),
];

/// Endings that promise a format. Many name a file that the user would hate to lose.
const KNOWN_ENDINGS: &str = "svg html htm json csv toml png pdf eps ps jpg jpeg gif tif tiff webp \
    tex latex tikz pgf md markdown tsv xls xlsx ods doc docx xml yaml yml jsonl parquet h5 goal dot \
    gz bz2 xz zst zip";

struct Named {
    id: String,
    /// The flag or variable, as the user knows it.
    by: String,
    path: PathBuf,
    /// The endings that suit it, if it is written.
    endings: Option<&'static [&'static str]>,
}

/// To be called before the run, which may be long.
pub(crate) fn check(command: &Command, matches: &ArgMatches) -> Result<()> {
    if let Some((name, matches)) = matches.subcommand() {
        return command
            .find_subcommand(name)
            .map_or(Ok(()), |it| check(it, matches));
    }
    let mut files = Vec::from_iter(command.get_arguments().flat_map(|arg| named(arg, matches)));
    let has_output = files.iter().any(|file| file.id == "output");
    for resumed in files
        .iter_mut()
        .filter(|it| it.id == "resume" && has_output)
    {
        resumed.endings = None;
    }
    let resumes = files.iter().any(|file| file.id == "resume") || is_given(matches, "resume");
    for (index, file) in files.iter().enumerate() {
        let Some(endings) = file.endings else {
            continue;
        };
        let is_sweep = ["output", "resume"].contains(&&*file.id);
        // Rows that were saved under any name can be resumed.
        if !(is_sweep && resumes && file.path.exists()) {
            check_ending(file, endings)?;
        }
        // Under mpirun only one process keeps a sweep's rows, and it tries its file itself.
        if !is_sweep {
            check_writable(&file.path)?;
        }
        let Some(own) = identity(&file.path) else {
            continue;
        };
        let shown = file.path.display();
        for (_, other) in files.iter().enumerate().filter(|(at, _)| *at != index) {
            let goes_on = file.id == "output" && other.id == "resume";
            if !goes_on && identity(&other.path).as_ref() == Some(&own) {
                let harm = other.endings.map_or("the input", |_| "one of them");
                bail!(
                    "{} and {} both name {shown}, and {harm} would be lost",
                    other.by,
                    file.by
                );
            }
        }
        for (stream, name) in [("/dev/stdout", "output"), ("/dev/stderr", "error")] {
            if file.path.exists() && identity(Path::new(stream)).as_ref() == Some(&own) {
                bail!("standard {name} and {} both go to {shown}", file.by);
            }
        }
    }
    Ok(())
}

fn is_given(matches: &ArgMatches, id: &str) -> bool {
    matches.ids().any(|given| given == id)
}

fn named(arg: &Arg, matches: &ArgMatches) -> Vec<Named> {
    let id = arg.get_id().as_str();
    let texts = matches
        .try_get_many::<String>(id)
        .ok()
        .flatten()
        .into_iter()
        .flatten();
    // A skew or a way to place ranks wins over a file of its name.
    let is_word = |text: &str| !text.contains(['.', '/']) && Path::new(text).is_file();
    let is_skew =
        |text: &str| is_word(text) && Counts::load(text).is_ok_and(|it| it.ranks().is_none());
    let is_rule =
        |text: &str| is_word(text) && Placement::load(text).is_ok_and(|it| it.given().is_none());
    let mut paths: Vec<PathBuf> = match id {
        "machine" => texts.flat_map(|name| Machine::files(name)).collect(),
        "counts" => texts.filter(|it| !is_skew(it)).map(Into::into).collect(),
        "placement" => texts.filter(|it| !is_rule(it)).map(Into::into).collect(),
        "noise" => (matches.try_get_one::<Noise>(id).ok().flatten())
            .map_or(Vec::new(), |noise| noise.files().to_vec()),
        "tuning" => (matches.try_get_one::<PathBuf>(id).ok().flatten())
            .map_or(Vec::new(), |path| TuningTable::schedule_files(path)),
        "set" | "vary" => (matches.get_raw(id).into_iter().flatten())
            .filter_map(|setting| setting.to_str()?.split_once('='))
            .filter(|(key, _)| key.trim().to_lowercase().ends_with("file"))
            .flat_map(|(_, value)| value.split(',').chain([value]))
            .map(|value| value.trim().trim_matches(['"', '\'']).into())
            .collect(),
        _ => Vec::new(),
    };
    paths.retain(|path| path.exists());
    paths.extend(
        matches
            .try_get_many::<PathBuf>(id)
            .ok()
            .flatten()
            .into_iter()
            .flatten()
            .cloned(),
    );
    let by = match (arg.get_env(), matches.value_source(id)) {
        (Some(variable), Some(ValueSource::EnvVariable)) => variable.display().to_string(),
        _ => arg
            .get_long()
            .map_or("FILE".to_owned(), |long| format!("--{long}")),
    };
    let endings = OUTPUTS.iter().find(|it| it.0 == id).map(|it| it.1);
    let named = |path| Named {
        id: id.to_owned(),
        by: by.clone(),
        path,
        endings,
    };
    paths.into_iter().map(named).collect()
}

fn check_ending(file: &Named, endings: &[&str]) -> Result<()> {
    let given = file.path.extension().unwrap_or_default();
    let given = given.to_string_lossy().to_lowercase();
    if endings.contains(&&*given) || !KNOWN_ENDINGS.split_whitespace().any(|it| it == given) {
        return Ok(());
    }
    let (written, other) = match (endings, &*given) {
        (["json", "csv"], "toml") => (
            "JSON or CSV".to_owned(),
            ", or for a tuning table use --table",
        ),
        (["json", "csv"], "tex" | "md") => (
            "JSON or CSV".to_owned(),
            ", or print a table with --format latex or markdown",
        ),
        (["json", "csv"], _) => ("JSON or CSV".to_owned(), ""),
        _ => (endings[0].to_uppercase(), ""),
    };
    let (given, better) = (given.to_uppercase(), file.path.with_extension(endings[0]));
    bail!(
        "{} writes {written}, not {given}: name the file {}{other}",
        file.by,
        better.display()
    )
}

/// What all the names of one file share.
#[derive(PartialEq)]
enum Identity {
    #[cfg(unix)]
    Inode(u64, u64),
    Place(PathBuf),
}

fn identity(path: &Path) -> Option<Identity> {
    #[cfg(unix)]
    if let Ok(file) = path.metadata() {
        use std::os::unix::fs::MetadataExt;
        return file
            .is_file()
            .then(|| Identity::Inode(file.dev(), file.ino()));
    }
    let path = std::path::absolute(destination(path)).ok()?;
    Some(Identity::Place(
        path.parent()?.canonicalize().ok()?.join(path.file_name()?),
    ))
}
