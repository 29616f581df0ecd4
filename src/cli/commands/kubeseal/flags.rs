//! kubeseal's command line, with the habits of Go's flag parser.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, FromArgMatches};

use crate::api::Scope;
use crate::cli::cluster::{ClusterFlags, as_go_reads, with_kubectl_flags};
use crate::cli::recipient::RecipientFlags;
use crate::manifest::Format;

const PATHS: &str = "paths";

/// klog's flags, which are accepted and do nothing.
const LOG_SWITCHES: [&str; 7] = [
    "add_dir_header",
    "alsologtostderr",
    "legacy_stderr_threshold_behavior",
    "logtostderr",
    "one_output",
    "skip_headers",
    "skip_log_headers",
];
const LOG_SETTINGS: [&str; 8] = [
    "alsologtostderrthreshold",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "stderrthreshold",
    "v",
    "vmodule",
];

#[derive(clap::Args)]
#[command(next_help_heading = "With no command, as kubeseal")]
pub struct Flags {
    /// Input file [default: stdin]
    #[arg(short = 'f', long, value_name = "FILE")]
    pub secret_file: Option<PathBuf>,
    /// Plain arguments, which stand for -f.
    #[arg(skip)]
    pub paths: Vec<PathBuf>,
    /// Output file [default: stdout]
    #[arg(short = 'w', long, value_name = "FILE")]
    pub sealed_secret_file: Option<PathBuf>,
    /// Let -w overwrite a private key
    #[arg(long)]
    pub force: bool,
    /// Output format; a -w file named .yaml or .yml is always YAML
    #[arg(short = 'o', long, default_value = "json", ignore_case = true)]
    pub format: Format,
    /// Where the result may be opened: strict, namespace-wide, cluster-wide or namespaces=LIST
    #[arg(long)]
    pub scope: Option<Scope>,
    /// Name of the SealedSecret
    #[arg(long)]
    pub name: Option<String>,
    /// Seal a Secret that has no items
    #[arg(long)]
    pub allow_empty_data: bool,
    /// Seal one value, and print only its ciphertext
    #[arg(long)]
    pub raw: bool,
    /// The file that holds the value for --raw
    #[arg(long, value_name = "[ITEM=]FILE", value_delimiter = ',')]
    pub from_file: Vec<String>,
    /// The item that the value of --raw is for, which the age envelope binds [default: the ITEM
    /// of --from-file]
    #[arg(long)]
    pub item: Option<String>,
    /// Add the Secret's items to this SealedSecret file, in place
    #[arg(long, value_name = "FILE")]
    pub merge_into: Option<PathBuf>,
    /// Print the sealing certificate
    #[arg(long)]
    pub fetch_cert: bool,
    /// Ask the controller whether it can open the input
    #[arg(long)]
    pub validate: bool,
    /// Have the controller seal the input again with its newest key
    #[arg(long, alias = "rotate")]
    pub re_encrypt: bool,
    /// Open the input offline with --recovery-private-key
    #[arg(long)]
    pub recovery_unseal: bool,
    /// PEM files, age identities, key Secrets or Lists of them
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    pub recovery_private_key: Vec<PathBuf>,
    /// Print the version
    #[arg(short = 'V', long)]
    pub version: bool,
    #[command(flatten)]
    pub recipient: RecipientFlags,
    #[command(flatten)]
    pub cluster: ClusterFlags,
}

impl Flags {
    pub fn read(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::from_arg_matches(matches)?;
        flags.paths =
            matches.try_get_many(PATHS).ok().flatten().into_iter().flatten().cloned().collect();
        // Guides export this variable for the controller's namespace, so it contradicts no file.
        if matches.value_source("namespace") == Some(ValueSource::EnvVariable) {
            flags.cluster.fallback_namespace = flags.cluster.namespace.take();
        }
        Ok(flags)
    }
}

/// Adds the logging flags, and lets each switch take `=false` and each flag be repeated.
pub fn with_go_syntax(command: clap::Command) -> clap::Command {
    let ignored = |name: &'static str| Arg::new(name).long(name).hide(true);
    with_kubectl_flags(command)
        .args(LOG_SWITCHES.map(|name| ignored(name).action(ArgAction::SetTrue)))
        .args(LOG_SETTINGS.map(|name| ignored(name).short((name == "v").then_some('v'))))
        .mut_args(as_go_reads)
}

/// Parses the arguments, and reads each flag that is not among them from `SEALED_SECRETS_<FLAG>`.
pub fn matches(
    command: clap::Command,
    arguments: Vec<OsString>,
) -> Result<ArgMatches, clap::Error> {
    let (arguments, emptied) = without_empty_values(&command, arguments);
    // Only here, so that a misspelt command is not taken for a file.
    let paths =
        Arg::new(PATHS).action(ArgAction::Append).value_parser(clap::value_parser!(PathBuf));
    with_environment(command, &emptied).arg(paths.hide(true)).try_get_matches_from(arguments)
}

fn with_environment(command: clap::Command, except: &[clap::Id]) -> clap::Command {
    command.mut_args(|arg| {
        let flag = arg.get_long().unwrap_or_default();
        let name = format!("SEALED_SECRETS_{}", flag.to_uppercase().replace('-', "_"));
        // Pipelines keep the release that they install in SEALED_SECRETS_VERSION.
        let applies = |value: OsString| !value.is_empty() && (flag != "version" || value == "true");
        if std::env::var_os(&name).is_some_and(applies) && !except.contains(arg.get_id()) {
            arg.env(name).hide_env(true)
        } else {
            arg
        }
    })
}

/// To Go, an empty value, as in `--cert "$UNSET"`, puts a flag back to its default. Returns the
/// arguments that still count, and the flags that were emptied.
fn without_empty_values(
    command: &clap::Command,
    arguments: Vec<OsString>,
) -> (Vec<OsString>, Vec<clap::Id>) {
    let (mut kept, mut emptied) = (Vec::new(), Vec::new());
    let mut arguments = arguments.into_iter();
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy().into_owned();
        let Some((flag, attached)) = flag_with_value(command, &text) else {
            kept.extend((!text.is_empty()).then_some((None, argument)));
            continue;
        };
        let (id, value) = (flag.get_id(), attached.is_empty().then(|| arguments.next()).flatten());
        if attached == "=" || value.as_ref().is_some_and(|value| value.is_empty()) {
            let is_list = matches!(flag.get_action(), ArgAction::Append);
            kept.retain(|(owner, _)| is_list || *owner != Some(id));
            emptied.push(id.clone());
        } else {
            kept.extend([argument].into_iter().chain(value).map(|part| (Some(id), part)));
        }
    }
    (kept.into_iter().map(|(_, argument)| argument).collect(), emptied)
}

/// The flag that `text` starts with, unless that is a switch, and the rest of `text`.
fn flag_with_value<'a, 't>(
    command: &'a clap::Command,
    text: &'t str,
) -> Option<(&'a Arg, &'t str)> {
    command.get_arguments().filter(|flag| !flag.is_require_equals_set()).find_map(|flag| {
        let rest = match text.strip_prefix("--") {
            Some(long) => long
                .strip_prefix(flag.get_long()?)
                .filter(|rest| rest.is_empty() || rest.starts_with('=')),
            None => text.strip_prefix('-')?.strip_prefix(flag.get_short()?),
        };
        Some((flag, rest?))
    })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    #[test]
    fn an_empty_value_takes_back_its_own_flag_and_no_other() {
        for (given, kept, emptied) in [
            ("--raw,,--validate,", "--raw,--validate", ""),
            ("--raw=", "--raw=", ""),
            ("--cert,,--scope=,-n,,--raw", "--raw", "cert,scope,namespace"),
            ("--name,a,--namespace=b,--name,", "--namespace=b", "name"),
            ("-oyaml,--format,", "", "format"),
            ("--name,--cert,", "--name,--cert", ""),
            ("--from-file,a,--from-file,", "--from-file,a", "from_file"),
        ] {
            let arguments = given.split(',').map(Into::into).collect();
            let (rest, flags) = super::without_empty_values(&crate::cli::command(), arguments);
            assert_eq!(rest.iter().map(|argument| argument.display()).join(","), kept);
            assert_eq!(flags.iter().join(","), emptied, "{given}");
        }
    }
}
