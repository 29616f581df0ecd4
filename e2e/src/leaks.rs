//! Looks for marked values and private keys where they must never be.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use data_encoding::{BASE64, BASE64_NOPAD};

#[derive(Default)]
pub struct LeakCheck {
    /// Each spelling of something secret, and what it is.
    needles: BTreeMap<Vec<u8>, String>,
    /// Where something was seen, and its bytes.
    evidence: Vec<(String, Vec<u8>)>,
}

impl LeakCheck {
    pub fn mark(&mut self, what: &str, secret: &[u8]) {
        assert!(secret.len() >= 12, "so short a value would match by chance");
        let byte_list = format!("{secret:?}");
        let mut spellings = vec![
            secret.to_vec(),
            data_encoding::HEXLOWER.encode(secret).into_bytes(),
            byte_list.trim_matches(['[', ']']).as_bytes().to_vec(),
        ];
        // Inside longer base64, one of these starts on a group boundary.
        for tail in (0..3).map(|skipped| &secret[skipped..]) {
            spellings.push(BASE64_NOPAD.encode(&tail[..tail.len() / 3 * 3]).into_bytes());
        }
        self.needles.extend(spellings.into_iter().map(|spelling| (spelling, what.to_owned())));
    }

    /// Marks each PEM private key in `text`, as PEM and as DER, and each age identity.
    pub fn mark_private_keys(&mut self, what: &str, text: &str) {
        for secret in text.lines().filter_map(|line| line.strip_prefix("AGE-SECRET-KEY-PQ-1")) {
            self.mark(what, secret.as_bytes());
        }
        for block in text.split("-----BEGIN ").filter(|block| block.contains("PRIVATE KEY-----")) {
            let lines: Vec<&str> =
                block.lines().skip(1).take_while(|line| !line.starts_with('-')).collect();
            // The first quarter holds the public modulus, which certificates repeat.
            let Some(line) = lines.get(lines.len() / 2).filter(|line| line.len() == 64) else {
                continue;
            };
            self.mark(what, line.as_bytes());
            // Short pieces, so that one survives being wrapped at another column.
            for piece in BASE64.decode(line.as_bytes()).unwrap_or_default().chunks(16) {
                self.mark(what, piece);
            }
        }
    }

    pub fn record(&mut self, place: impl Into<String>, bytes: impl Into<Vec<u8>>) {
        self.evidence.push((place.into(), bytes.into()));
    }

    /// Records the files at any depth whose names start with `prefix`.
    pub fn record_folder(&mut self, folder: &Path, prefix: &str) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (path, kind) = (entry.path(), entry.file_type().unwrap());
            if kind.is_dir() {
                self.record_folder(&path, prefix);
            } else if kind.is_file()
                && entry.file_name().to_string_lossy().starts_with(prefix)
                && let Ok(bytes) = fs::read(&path)
            {
                self.record(path.display().to_string(), bytes);
            }
        }
    }

    pub fn findings(&self) -> Vec<String> {
        // Indexed by the first two bytes: a plain search is too slow in an unoptimised build.
        let start = |bytes: &[u8]| usize::from(bytes[0]) << 8 | usize::from(bytes[1]);
        let mut by_start = vec![Vec::new(); 1 << 16];
        for (needle, what) in &self.needles {
            by_start[start(needle)].push((needle, what));
        }
        let mut findings = Vec::new();
        for (place, bytes) in &self.evidence {
            for at in 0..bytes.len().saturating_sub(1) {
                let rest = &bytes[at..];
                for (needle, what) in &by_start[start(rest)] {
                    if rest.starts_with(needle) {
                        findings.push(format!("{what} leaked into {place}"));
                    }
                }
            }
        }
        findings.sort();
        findings.dedup();
        findings
    }
}
