use itertools::Itertools;
use serde_json::Value;

use super::permissions::{Name, Row, TABLE, When};
use super::*;
use crate::api::KeyringAccess;
use crate::generated::{NOTICE, assert_current};
use crate::manifest::{Format, Writer};

fn example() -> Instance {
    let red = Instance::new(&"red".parse().unwrap(), &"red-system".parse().unwrap());
    Instance { watched: parse_namespace_list("red-dev,red-prod").unwrap(), ..red }
}

/// A controller with `--all-namespaces` only reads others' claims, and makes none outside home.
fn all_namespaces_rbac() -> Vec<Value> {
    let platform = Instance {
        list: None,
        claims_unlabelled: true,
        imports_keys: true,
        ..Instance::new(&"platform".parse().unwrap(), &"platform-system".parse().unwrap())
    };
    let [mut role, mut binding] = platform.grant(Place::Watched, &platform.home);
    role["rules"].as_array_mut().unwrap().retain_mut(|rule| {
        let is_on_claims = rule["resources"][0] == "configmaps";
        let verbs = rule["verbs"].as_array_mut().unwrap();
        verbs.retain(|verb| !is_on_claims || verb == "list" || verb == "watch");
        !verbs.is_empty()
    });
    for (object, kind) in [(&mut role, "ClusterRole"), (&mut binding, "ClusterRoleBinding")] {
        object["kind"] = kind.into();
        object["metadata"].as_object_mut().unwrap().shift_remove("namespace");
    }
    binding["roleRef"]["kind"] = "ClusterRole".into();
    platform.rbac().into_iter().chain([role, binding]).collect()
}

fn read_back(args: &[String]) -> Instance {
    Instance::from_args(&example().id, &example().home, args).unwrap()
}

fn yaml_file(purpose: &str, objects: &[Value]) -> String {
    let mut writer = Writer::new(Format::Yaml);
    objects.iter().for_each(|object| writer.push(object).unwrap());
    format!("# {purpose}\n# {NOTICE}\n{}", writer.finish())
}

fn table_row(row: &Row) -> String {
    let places = row.places.iter().map(|place| format!("{place:?}").to_lowercase()).join(", ");
    let name = match row.name {
        Name::Any => "any",
        Name::Instance => "`tenantseal-<id>`",
        Name::UnlabelledClaim => "`tenantseal.unlabelled`",
        Name::NamespaceList => "the list's",
        Name::Keyring => "the keyring's",
    };
    let when = match row.when {
        When::Always => "",
        When::Managing => "`--keyring-access manage`",
        When::Importing => "`--import-keys`",
        When::ClaimingUnlabelled => "`--claim-unlabelled`",
        When::Listed => "`--watch-namespaces-from`",
    };
    let Row { resource, verbs, reason, .. } = row;
    format!("| {places} | {resource} | {name} | {} | {when} | {reason} |\n", verbs.join(", "))
}

fn permissions_page() -> String {
    format!(
        "<!-- {NOTICE} -->\n# Permissions\n\n\
         A controller holds these rights through Roles, and none at cluster scope.\n\n\
         | Namespace | Resource | Name | Verbs | Only with | In order to |\n\
         |---|---|---|---|---|---|\n{}",
        TABLE.iter().map(table_row).join("")
    )
}

#[test]
fn shipped_manifests_are_current() {
    let admin = "Adds SealedSecret rights to admin, edit and view. Binds nobody.";
    let tenant = "The rights of instance red, at home in red-system, in red-dev and red-prod.";
    let platform =
        "The rights of instance platform with --all-namespaces --claim-unlabelled --import-keys.";
    let files = [
        ("crds/sealedsecrets.yaml", yaml_file("The SealedSecret CRD.", &[cluster::crd()])),
        ("rbac/cluster-admin.yaml", yaml_file(admin, &cluster::cluster_roles())),
        ("rbac/example-tenant.yaml", yaml_file(tenant, &example().rbac())),
        ("rbac/example-all-namespaces.yaml", yaml_file(platform, &all_namespaces_rbac())),
        ("rbac/README.md", permissions_page()),
    ];
    for (file, expected) in files {
        assert_current(file, &expected);
    }
}

#[test]
fn arguments_read_back_as_the_same_instance() {
    let reader = Instance {
        list: None,
        keyring: KeyringAddress::resolve(&"vault/shared".parse().unwrap(), &example().home),
        access: KeyringAccess::Read,
        claims_unlabelled: true,
        ..example()
    };
    let importer = Instance { imports_keys: true, watched: [].into(), ..example() };
    for instance in [reader, importer] {
        assert_eq!(read_back(&instance.args()), instance);
    }
}

#[test]
fn arguments_written_by_hand_are_understood() {
    let read = |args: &str| read_back(&args.split(' ').map(str::to_owned).collect_vec());
    let instance =
        read("--import-keys --watch-namespaces a,b --claim-unlabelled=false --keyring k");
    assert_eq!(instance.watched.iter().join(" "), "a b");
    assert_eq!(instance.keyring.to_string(), "red-system/k");
    assert!(instance.imports_keys && !instance.claims_unlabelled);
    assert_eq!(read("--log-level=debug").watched.iter().join(" "), "red-system");
    assert_eq!(read("--additional-namespaces=a").watched.iter().join(" "), "a red-system");
}

#[test]
fn a_reader_may_only_follow_the_keyring_by_name() {
    let reader = Instance { access: KeyringAccess::Read, ..example() };
    let rights = reader.rights(Place::Keyring).map(|right| (right.verb, right.name)).collect_vec();
    let keyring = Some("tenantseal-keyring-red".to_owned());
    assert_eq!(rights, [("list", keyring.clone()), ("watch", keyring)]);
}
