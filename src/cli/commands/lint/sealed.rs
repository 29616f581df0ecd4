//! What can be known of one SealedSecret by itself.

use super::findings::{Findings, Rule};
use crate::api::{ControllerId, SealedSecret, annotation, is_object_name, label};
use crate::cli::files::{moves, suffix};
use crate::crypto::Envelope;
use crate::manifest::Object;
use crate::manifest::objects::{self, suggestion};
use crate::sealing::{Opening, UnsealError, misplaced};
use crate::template::Template;

const API_VERSION: &str = "bitnami.com/v1alpha1";

/// Returns the object if it is whole, and can be read.
pub fn check(object: &Object, findings: &mut Findings) -> Option<SealedSecret> {
    let has = |path: &[&str]| object.node.at(path).is_some();
    if has(&["$patch"]) {
        return None;
    }
    // With no ciphertext it is a Kustomize patch, which leaves the rest to its base.
    let read = if has(&["spec", "encryptedData"]) || has(&["spec", "data"]) {
        objects::sealed_secret(object).map(Some)
    } else {
        objects::check_sealed_fields(object).map(|()| None)
    };
    let sealed = read.map_err(|error| findings.about(Rule::Invalid, object, error)).ok()?;
    check_templates(object, sealed.as_ref(), findings);
    let sealed = sealed?;
    check_metadata(object, &sealed, findings);
    check_copies(object, &sealed, findings);
    check_ciphertext(object, &sealed, findings);
    Some(sealed)
}

/// Client-side `kubectl apply` keeps a copy of the object in an annotation, and the API server
/// limits their size. An object can be too large for that and still be fine for other tools.
pub fn size_warning(object: &Object, sealed: &SealedSecret) -> Option<String> {
    const MAX_ANNOTATION_BYTES: usize = 256 * 1024;
    /// etcd's default limit on a request.
    const MAX_OBJECT_BYTES: usize = 1536 * 1024;
    /// For the copy's name, and a namespace that kubectl may add.
    const MARGIN: usize = 160;
    let own: usize = sealed.annotations().iter().map(|(name, text)| name.len() + text.len()).sum();
    let bytes = own + object.value().to_string().len() + MARGIN;
    (bytes > MAX_ANNOTATION_BYTES).then(|| {
        let limit = match bytes > MAX_OBJECT_BYTES {
            true => "a cluster, which stores 1536 by default: split it",
            false => "`kubectl apply`, which takes 256: split it, or apply it with --server-side",
        };
        let problem = format!("at {} KiB it is too large for {limit}", bytes.div_ceil(1024));
        object.error(&[], problem).to_string()
    })
}

fn check_metadata(object: &Object, sealed: &SealedSecret, findings: &mut Findings) {
    if object.text(&["apiVersion"]) != Some(API_VERSION) {
        let problem = format!("apiVersion must be {API_VERSION}");
        findings.at(Rule::Invalid, object, &["apiVersion"], problem);
    }
    if !is_object_name(sealed.name()) {
        let problem = "it needs a name of lowercase letters, digits, '-' and '.'";
        findings.at(Rule::Invalid, object, &["metadata", "name"], problem);
    }
    if let Some(moved) = moves::by_template(sealed) {
        let problem = format!("{}: undo that, or seal it again", moved.message);
        findings.at(Rule::Moved, object, &moved.path, problem);
    }
    for found in misplaced(sealed) {
        let item = found.item.clone();
        let path = ["spec", "encryptedData", &item];
        findings.at(Rule::Moved, object, &path, UnsealError::Misplaced(found));
    }
    if suffix::is_stale(sealed) {
        let problem = "its items changed after the generator made its name, so pods will not \
                       roll: give the overlay a generator of its own, not a patch";
        findings.at(Rule::StaleSuffix, object, &["metadata", "name"], problem);
    }
    let label = ["metadata", "labels", label::CONTROLLER_ID];
    match sealed.controller_id().map(str::parse::<ControllerId>) {
        Some(Ok(_)) => {}
        Some(Err(error)) => findings.at(Rule::ControllerId, object, &label, error),
        None => {
            let problem = format!(
                "it has no label {}, so only Bitnami's controller or one with --claim-unlabelled \
                 will open it",
                label::CONTROLLER_ID
            );
            findings.at(Rule::ControllerId, object, &label, problem);
        }
    }
}

fn check_copies(object: &Object, sealed: &SealedSecret, findings: &mut Findings) {
    let mut report = |problem: String| {
        findings.at(
            Rule::CopyTo,
            object,
            &["metadata", "annotations", annotation::COPY_TO],
            problem,
        )
    };
    sealed.copy_refusal().into_iter().for_each(|refusal| report(refusal.to_string()));
    if let (Some(Ok(targets)), Ok(scope)) = (sealed.copy_to(), sealed.scope()) {
        for target in scope.misses(&targets) {
            report(format!(
                "scope {scope} does not open in {target}: seal it again with --copy-to"
            ));
        }
    }
    if sealed.spec.template.metadata.annotations.contains_key(annotation::COPY_TO)
        && !sealed.is_source()
    {
        report(format!(
            "{} has no effect in spec.template: move it to metadata",
            annotation::COPY_TO
        ));
    }
}

fn check_ciphertext(object: &Object, sealed: &SealedSecret, findings: &mut Findings) {
    for (item, text) in &sealed.spec.encrypted_data {
        if let Err(cause) = text.parse::<Envelope>() {
            let problem = UnsealError::Malformed { item: item.clone(), cause };
            findings.at(Rule::Ciphertext, object, &["spec", "encryptedData", item], problem);
        }
    }
    match Opening::new(sealed, Vec::new(), None) {
        Err(error @ UnsealError::Malformed { .. }) if sealed.spec.whole_secret().is_some() => {
            findings.at(Rule::Ciphertext, object, &["spec", "data"], error);
        }
        Ok(_) | Err(UnsealError::Malformed { .. } | UnsealError::NamespaceNotListed { .. }) => {}
        Err(error @ UnsealError::Scope(_)) => {
            findings.at(Rule::Invalid, object, &["metadata", "annotations"], error);
        }
        Err(error) => findings.at(Rule::Invalid, object, &["spec"], error),
    }
}

/// Items are known only for a whole object that is not in the old `spec.data` form.
fn check_templates(object: &Object, sealed: Option<&SealedSecret>, findings: &mut Findings) {
    let sealed = sealed.filter(|sealed| sealed.spec.whole_secret().is_none());
    let unknown = |name: &str| {
        let spec = &sealed?.spec;
        let items = || spec.encrypted_data.keys().chain(spec.template.data.keys());
        let hint = || suggestion(name, items().map(String::as_str));
        items()
            .all(|item| item != name)
            .then(|| format!("{name:?}, which is not an item{}", hint()))
    };
    let templates = object.node.at(&["spec", "template", "data"]);
    for (item, source) in templates.into_iter().flat_map(|node| node.entries()) {
        let path = ["spec", "template", "data", item];
        match Template::parse(item, source.text().unwrap_or_default()) {
            Ok(template) => {
                for what in template.named_items().iter().filter_map(|name| unknown(name)) {
                    let problem = format!("the template of {item:?} reads {what}");
                    findings.at(Rule::UnknownItem, object, &path, problem);
                }
            }
            Err(cause) => {
                let problem = format!("the template of {item:?} does not parse at its {cause}");
                findings.at(Rule::Template, object, &path, problem);
            }
        }
    }
    let Some(sealed) = sealed else { return };
    for what in sealed.omitted().filter_map(unknown) {
        let path = ["metadata", "annotations", annotation::OMIT];
        findings.at(
            Rule::UnknownItem,
            object,
            &path,
            format_args!("{} names {what}", annotation::OMIT),
        );
    }
    for item in sealed.shadowed_templates() {
        let problem = format!(
            "{item:?} is in both encryptedData and template.data; the encrypted value wins, so \
             remove one"
        );
        findings.at(Rule::ShadowedTemplate, object, &["spec", "template", "data", item], problem);
    }
}
