//! Results on stdout, as a table or as JSON.

use std::io::Write;

use anyhow::Context;
use itertools::Itertools;
use serde::Serialize;

use super::text::{is_unprintable, printable};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Style {
    Table,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = None::<&str>)]
pub struct OutputFlag {
    /// Form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Style,
}

impl OutputFlag {
    pub fn print(
        &self,
        report: &impl Serialize,
        table: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        match self.output {
            Style::Json => say_json(report),
            Style::Table => say(table()),
        }
    }
}

pub fn say_json(report: &impl Serialize) -> anyhow::Result<()> {
    say(json(report)?)
}

/// With JSON's own escapes for the unprintable characters that serde leaves as they are.
fn json(report: &impl Serialize) -> serde_json::Result<String> {
    let escaped = |character: char| {
        if character == '\n' || !is_unprintable(character) {
            return character.to_string();
        }
        character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).join("")
    };
    Ok(serde_json::to_string_pretty(report)?.chars().map(escaped).collect())
}

pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .context("cannot write to stdout")
}

pub fn say(line: impl std::fmt::Display) -> anyhow::Result<()> {
    print(&printable(&format!("{line}\n")))
}

pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    table_of(heading, |_| true, rows)
}

/// With only the columns whose titles pass `is_shown`.
pub fn table_of<const N: usize>(
    heading: [&str; N],
    is_shown: impl Fn(&str) -> bool,
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let one_line = |cell: String| printable(&cell.replace('\n', " "));
    let rows = std::iter::once(heading.map(str::to_owned)).chain(rows);
    let rows: Vec<[String; N]> = rows.map(|row| row.map(one_line)).collect();
    let mut widths = [0; N];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let pad = |(cell, width): (&String, usize)| {
        cell.clone() + &" ".repeat(width.saturating_sub(cell.chars().count()))
    };
    let line = |row: &[String; N]| {
        let shown = row.iter().zip(widths).zip(heading).filter(|(_, title)| is_shown(title));
        shown.map(|(cell, _)| pad(cell)).join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).join("\n")
}

/// Enough of a fingerprint to tell a tenant's keys apart.
pub fn short_key(fingerprint: &str) -> String {
    format!("{fingerprint:.15}")
}

/// The time since then, in one unit, as kubectl shows it.
pub fn age(since: jiff::Timestamp) -> String {
    match jiff::Timestamp::now().duration_since(since).as_mins().max(0) {
        minutes @ ..120 => format!("{minutes}m"),
        minutes @ ..2880 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    }
}
