//! Durations as flags spell them: Go's forms, and days.

use std::time::Duration;

/// Far beyond any use, and far below where arithmetic on instants overflows.
const LONGEST_DURATION: Duration = Duration::from_hours(200 * 366 * 24);

pub fn parse(text: &str) -> Result<Duration, String> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let leading_zero = if text.starts_with('.') { "0" } else { "" };
    match humantime::parse_duration(&[leading_zero, text].concat()) {
        Ok(duration) if duration <= LONGEST_DURATION => Ok(duration),
        Ok(_) => Err("the limit is 200 years".into()),
        Err(cause) => Err(format!("{cause}; write it as 720h, 1h30m or 30d")),
    }
}

pub fn parse_positive(text: &str) -> Result<Duration, String> {
    Some(parse(text)?).filter(|duration| !duration.is_zero()).ok_or("it must be more than 0".into())
}

/// As kubectl's `--request-timeout`, where a bare number counts seconds and nothing means 0.
pub fn parse_or_seconds(text: &str) -> Result<Duration, String> {
    let digits = text.strip_prefix('+').unwrap_or(text);
    let is_bare = digits.bytes().all(|byte| byte.is_ascii_digit());
    if is_bare { parse(&format!("0{digits}s")) } else { parse(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_gos_spellings() {
        let spellings = [
            ("0", 0),
            ("0s", 0),
            ("720h", 2_592_000_000),
            ("30d", 2_592_000_000),
            ("1h30m", 5_400_000),
        ];
        for (text, millis) in spellings.into_iter().chain([
            ("1.5h", 5_400_000),
            (".5h", 1_800_000),
            ("720h0m0s", 2_592_000_000),
            ("+300ms", 300),
        ]) {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "30", "-1h", "1x", "99999999999999h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_bare_number_of_seconds_has_the_same_limit() {
        assert_eq!(parse_or_seconds("30"), Ok(Duration::from_secs(30)));
        assert_eq!(parse_or_seconds(""), Ok(Duration::ZERO));
        assert!(parse_or_seconds(&u64::MAX.to_string()).is_err());
    }
}
