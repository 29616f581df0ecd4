//! The one parser of the controller's arguments and variables.

use std::ffi::OsString;

use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, CommandFactory, FromArgMatches};
use itertools::Itertools;

use super::flags::Flags;
use crate::api::StringMap;

pub const VARIABLE_PREFIX: &str = "SEALED_SECRETS_";

impl Flags {
    pub fn definition() -> Command {
        Self::command().mut_args(as_go_switch)
    }

    /// An argument wins over its variable. Charts set a variable to nothing for "not set".
    pub fn read(
        args: impl IntoIterator<Item: Into<OsString>>,
        variable: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self, clap::Error> {
        let mut command = Self::definition().no_binary_name(true);
        let names = command.get_arguments().map(|flag| flag.get_id().to_string()).collect_vec();
        let args = args.into_iter().map(Into::into).collect_vec();
        let by_arguments = command.try_get_matches_from_mut(&args)?;
        let from_variables =
            names.iter().filter(|name| !is_given(&by_arguments, name)).filter_map(|name| {
                let value = variable(&format!("{VARIABLE_PREFIX}{}", name.to_uppercase()))?;
                let mut argument = OsString::from(format!("{}=", spelled(name)));
                argument.push(&value);
                (!value.is_empty()).then_some(argument)
            });
        let matches = command.try_get_matches_from_mut(from_variables.chain(args))?;
        let flags = Self { given: given(&matches, &names), ..Self::from_arg_matches(&matches)? };
        match flags.conflict() {
            Some(conflict) => Err(command.error(ErrorKind::ArgumentConflict, conflict)),
            None => Ok(flags),
        }
    }

    /// For another process's settings, which may be of a newer release, or wrong. Returns what the
    /// rest of them say, and names each part that could not be read.
    pub fn read_leniently(args: &[String], variables: &StringMap) -> (Option<Self>, Vec<String>) {
        // Flags that conflict alone may agree with the others.
        let passes = |result: Result<Self, clap::Error>| {
            result.err().is_none_or(|error| error.kind() == ErrorKind::ArgumentConflict)
        };
        let (good, bad): (Vec<_>, Vec<_>) =
            each_flag(args).partition(|flag| passes(Self::read(*flag, |_| None)));
        let mut unread = bad.into_iter().map(|flag| flag_name(flag).to_owned()).collect_vec();
        let good = good.concat();
        let mut variables = variables.clone();
        variables.retain(|name, value| {
            let is_read = std::cell::Cell::new(false);
            let alone = |asked: &str| {
                is_read.set(is_read.get() || asked == name);
                (asked == name).then(|| value.as_str().into())
            };
            let is_good = passes(Self::read(std::iter::empty::<&str>(), alone)) && is_read.get();
            unread.extend((!is_good && name.starts_with(VARIABLE_PREFIX)).then(|| name.clone()));
            is_good
        });
        let flags = Self::read(good, |name| variables.get(name).map(Into::into)).ok();
        unread.extend(flags.is_none().then(|| "flags that conflict".to_owned()));
        (flags, unread)
    }
}

/// Each flag together with the value that may follow it.
pub fn each_flag(args: &[String]) -> impl Iterator<Item = &[String]> {
    args.chunk_by(|_, next| !next.starts_with("--"))
}

/// The name in one item of [`each_flag`].
pub fn flag_name(flag: &[String]) -> &str {
    flag.first().and_then(|first| first.split('=').next()).unwrap_or_default()
}

fn is_given(matches: &ArgMatches, name: &str) -> bool {
    matches.value_source(name) == Some(ValueSource::CommandLine)
}

fn given(matches: &ArgMatches, names: &[String]) -> StringMap {
    let value = |name: &str| {
        matches.get_raw(name).into_iter().flatten().map(|value| value.to_string_lossy()).join(",")
    };
    let given = names.iter().filter(|name| is_given(matches, name));
    given.map(|name| (spelled(name), value(name))).collect()
}

fn spelled(name: &str) -> String {
    format!("--{}", name.replace('_', "-"))
}

/// Go's switches take `--flag` or `--flag=false`.
fn as_go_switch(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let default = flag.get_default_values().first().cloned().unwrap_or("false".into());
    flag.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .value_name("BOOL")
        .value_parser(BoolishValueParser::new())
        .hide_possible_values(true)
        .default_value(default)
        .default_missing_value("true")
}
