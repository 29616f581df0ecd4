//! Flag values as Go programs spell them.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use jiff::Timestamp;

use crate::api::{NameError, Namespace, NamespaceList, ScopeError, StringMap, split_list};
use crate::crypto::FileRecipient;
use crate::duration;

/// Charts pass an empty text for "not set".
#[derive(Clone, Copy, Debug)]
pub struct Cutoff(pub Option<Timestamp>);

pub fn cutoff(text: &str) -> Result<Cutoff, &'static str> {
    let parser = jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true);
    let time = (!text.is_empty()).then(|| parser.parse_timestamp(text)).transpose();
    time.map(Cutoff).map_err(|_| "write it as `date -R` does: Mon, 02 Jan 2006 15:04:05 -0700")
}

pub fn pairs(text: &str) -> Result<StringMap, String> {
    let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    entries
        .map(|entry| match entry.split_once('=') {
            Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
            _ => Err(format!("{entry:?} is not NAME=VALUE")),
        })
        .collect()
}

pub fn parse_namespace_list(text: &str) -> Result<BTreeSet<Namespace>, NameError> {
    split_list(text).map(str::parse).collect()
}

pub fn parse_patterns(text: &str) -> Result<NamespaceList, ScopeError> {
    NamespaceList::parse(text)
}

/// Unlike clap's own parsers it never repeats the value, which may be a private key.
#[derive(Clone)]
pub struct RecipientParser;

impl clap::builder::TypedValueParser for RecipientParser {
    type Value = FileRecipient;

    fn parse_ref(
        &self,
        _: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<FileRecipient, clap::Error> {
        let flag = flag.and_then(clap::Arg::get_long).unwrap_or_default();
        let refuse = |cause| {
            clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("--{flag}: {cause}\n"))
        };
        value.to_string_lossy().parse().map_err(refuse)
    }
}

/// To Go, 0 is no limit.
pub fn timeout(text: &str) -> Result<Duration, String> {
    duration::parse(text).map(|time| if time.is_zero() { Duration::from_hours(24) } else { time })
}

pub fn requests_per_second(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|rate| *rate <= 0.0 || (0.001..=1e6).contains(rate))
        .ok_or("use a number from 0.001 to 1000000")
}

/// `HOST:PORT`, where no host means every address.
#[derive(Clone, Debug, PartialEq)]
pub struct ListenAddress {
    pub host: Option<String>,
    pub port: u16,
}

pub fn listen_address(text: &str) -> Result<ListenAddress, &'static str> {
    const FORM: &str = "write it as :8080, 127.0.0.1:8080 or [::1]:8080";
    let (host, port) = text.rsplit_once(':').ok_or(FORM)?;
    let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(literal) => IpAddr::from(literal.parse::<Ipv6Addr>().map_err(|_| FORM)?).to_string(),
        None => host.to_owned(),
    };
    Ok(ListenAddress {
        host: Some(host).filter(|host| !host.is_empty()),
        port: port.parse().map_err(|_| FORM)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cutoff_is_rfc_1123_with_a_numeric_zone() {
        let time = cutoff("Mon, 02 Jan 2006 15:04:05 -0700").unwrap().0.unwrap();
        assert_eq!(time.to_string(), "2006-01-02T22:04:05Z");
        assert!(cutoff("").unwrap().0.is_none() && cutoff("2006-01-02").is_err());
    }

    #[test]
    fn addresses_may_leave_out_the_host() {
        assert_eq!(listen_address(":80"), Ok(ListenAddress { host: None, port: 80 }));
        assert_eq!(
            listen_address("[::1]:0"),
            Ok(ListenAddress { host: Some("::1".into()), port: 0 })
        );
        assert!(listen_address("8080").is_err() && listen_address(":99999").is_err());
    }
}
