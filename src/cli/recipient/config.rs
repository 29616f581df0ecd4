//! `.tenantseal.yaml`: rules from paths and namespaces to a controller id and pinned public keys.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use itertools::Itertools;

use super::age::RecipientSource;
use crate::api::ControllerId;
use crate::manifest::objects::{check_fields, optional_text, string_list};
use crate::manifest::{Error, Object, Place, Stream};

pub const FILE_NAME: &str = ".tenantseal.yaml";
/// Beside that file, for the keys that `cert --pin` saves.
pub const PINS_FOLDER: &str = ".tenantseal";
pub const VERSION: &str = "1";
/// Has `recipients`. A release that would seal with RSA in their place refuses this version.
pub const AGE_VERSION: &str = "2";

pub struct Config {
    /// Paths in rules start here.
    pub folder: PathBuf,
    pub stream: Stream,
    pub rules: Vec<Rule>,
}

#[derive(Clone)]
pub struct Rule {
    pub place: Place,
    pub paths: Patterns,
    pub namespaces: Patterns,
    pub id: Option<ControllerId>,
    pub certificate: Option<PathBuf>,
    /// In the order of the file. A rule has these or a certificate, never both.
    pub recipients: Vec<RecipientSource>,
}

#[derive(Clone)]
pub struct Patterns {
    pub written: Vec<String>,
    globs: Vec<GlobMatcher>,
}

impl Patterns {
    pub fn new(written: Vec<String>) -> Result<Self, globset::Error> {
        let globs = written.iter().map(|pattern| {
            let pattern = pattern.trim_start_matches("./").trim_matches('/');
            let pattern = if pattern == "." { "" } else { pattern };
            Ok(GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher())
        });
        Ok(Self { globs: globs.collect::<Result<_, globset::Error>>()?, written })
    }

    /// 0 if there are no patterns, which allows everything; else more, the deeper the file or
    /// folder that one of them names. A folder allows all below it.
    pub fn depth(&self, path: Option<&Path>) -> Option<usize> {
        if self.globs.is_empty() {
            return Some(0);
        }
        let top = |glob: &GlobMatcher| path?.ancestors().filter(|part| glob.is_match(part)).last();
        self.globs.iter().filter_map(top).map(|part| part.ancestors().count()).max()
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.globs.iter().map(GlobMatcher::glob).eq(other.globs.iter().map(GlobMatcher::glob))
    }
}

impl Rule {
    pub fn pins_a_key(&self) -> bool {
        self.certificate.is_some() || !self.recipients.is_empty()
    }

    /// How closely its namespaces fit, if it is for this namespace and id at all.
    pub fn fit(&self, namespace: Option<&str>, id: Option<&ControllerId>) -> Option<usize> {
        let is_alone = namespace.is_some_and(|namespace| self.namespaces.written == [namespace]);
        let fit = self.namespaces.depth(namespace.map(Path::new))? + usize::from(is_alone);
        id.zip(self.id.as_ref()).is_none_or(|(wanted, id)| wanted == id).then_some(fit)
    }
}

impl Config {
    /// The file in `folder` or the nearest folder above it.
    pub fn nearest(folder: &Path) -> Option<PathBuf> {
        folder.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.exists())
    }

    /// The one above the file, else above the working folder, and the path that it is to judge.
    pub fn above(file: Option<&Path>) -> Option<(PathBuf, PathBuf)> {
        file.into_iter().chain([Path::new("-")]).find_map(|file| {
            let folder = std::path::absolute(file).ok()?.parent()?.canonicalize().ok()?;
            Some((Self::nearest(&folder)?, folder.join(file.file_name()?)))
        })
    }

    pub fn read(path: &Path) -> Result<Self, Error> {
        let stream = Stream::read(path)?;
        let folder = path.parent().unwrap_or(path).to_owned();
        let root = stream.objects().exactly_one().map_err(|_| {
            stream.source.place(None).error("expected one document, with `version` and `rules`")
        })?;
        let version = root.text(&["version"]);
        if ![Some(VERSION), Some(AGE_VERSION)].contains(&version) {
            let problem = "this tenantseal reads only `version: 1` and 2; correct it, or upgrade";
            return Err(root.error(&["version"], problem));
        }
        check_fields(&root, &[], &["version", "rules"])?;
        let list = root.node.get("rules").filter(|list| list.is_sequence() || list.is_null());
        let list = list.ok_or_else(|| root.error(&["rules"], "expected a list under `rules`"))?;
        let rules =
            list.elements().iter().map(|node| rule(&Object { node, ..root.clone() }, &folder));
        let rules: Vec<Rule> = rules.try_collect()?;
        if version == Some(VERSION) && rules.iter().any(|rule| !rule.recipients.is_empty()) {
            return Err(root.error(&["version"], "a rule with `recipients` needs `version: 2`"));
        }
        Ok(Self { folder, stream, rules })
    }

    /// The rule that applies. One with both `paths` and `namespaces` beats one with either, which
    /// beats one with neither. Then the narrower wins, and the rest must agree.
    pub fn rule_for(
        &self,
        file: &Path,
        namespace: Option<&str>,
        id: Option<&ControllerId>,
    ) -> Result<Option<&Rule>, Error> {
        let file = file.strip_prefix(&self.folder).ok();
        let matching = self
            .rules
            .iter()
            .filter_map(|rule| Some((rule, (rule.paths.depth(file)?, rule.fit(namespace, id)?))));
        let equals = matching
            .max_set_by_key(|(_, (depth, fit))| usize::from(*depth > 0) + usize::from(*fit > 0));
        let is_beaten = |own: (usize, usize)| {
            equals.iter().any(|(_, other)| *other != own && other.0 >= own.0 && other.1 >= own.1)
        };
        let best: Vec<_> =
            equals.iter().filter(|(_, own)| !is_beaten(*own)).map(|(rule, _)| *rule).collect();
        if !best.iter().map(|rule| (&rule.id, &rule.certificate, &rule.recipients)).all_equal() {
            let lines = best.iter().filter_map(|rule| rule.place.line).join(" and ");
            return Err(self.stream.source.place(None).error(format_args!(
                "the rules on lines {lines} all match: narrow them, or pass --controller-id"
            )));
        }
        Ok(best.first().copied())
    }
}

fn rule(object: &Object, folder: &Path) -> Result<Rule, Error> {
    check_fields(object, &[], &["paths", "namespaces", "controllerId", "cert", "recipients"])?;
    let recipients = string_list(object, &["recipients"])?;
    if recipients.is_empty() && object.node.get("recipients").is_some() {
        return Err(object.error(&["recipients"], "this list is empty; name a recipient"));
    }
    let recipients = recipients.iter().map(|word| RecipientSource::parse(word, folder));
    let patterns = |field| {
        let written = string_list(object, &[field])?;
        if written.is_empty() && object.node.get(field).is_some() {
            return Err(object.error(&[field], "this list is empty; leave it out to match all"));
        }
        Patterns::new(written).map_err(|error| object.error(&[field], error))
    };
    let id = optional_text(object, &["controllerId"])?.map(ControllerId::try_from).transpose();
    let rule = Rule {
        place: Place { document: None, ..object.place(&[]) },
        paths: patterns("paths")?,
        namespaces: patterns("namespaces")?,
        id: id.map_err(|error| object.error(&["controllerId"], error))?,
        certificate: optional_text(object, &["cert"])?.map(|path| folder.join(path)),
        recipients: recipients.try_collect().map_err(|e| object.error(&["recipients"], e))?,
    };
    match (&rule.id, &rule.certificate, rule.recipients.as_slice()) {
        (None, None, []) => Err(object.error(&[], "a rule needs a controllerId, a cert or both")),
        (_, Some(_), [_, ..]) => {
            Err(object.error(&[], "a rule has a cert or recipients, not both"))
        }
        _ => Ok(rule),
    }
}
