//! Which servers are trusted. A refused one must see no request.

use rcgen::{
    BasicConstraints, CustomExtension, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa,
    KeyUsagePurpose, NameConstraints, SanType, date_time_ymd,
};
use tenantseal_e2e::{KeyPair, json};

use crate::case::{Case, case};
use crate::mocks::Quirk;
use crate::pki::{Change, Identity, authority, for_mocks};
use crate::world::check;

const EXPIRED: Change = |params| params.not_after = date_time_ymd(2001, 1, 1);
const EARLY: Change = |params| params.not_before = date_time_ymd(2200, 1, 1);
const SINCE_1969: Change = |params| params.not_before = date_time_ymd(1969, 12, 31);
const SINCE_YEAR_1: Change = |params| params.not_before = date_time_ymd(1, 1, 1);
const UNTIL_1969: Change = |params| params.not_after = date_time_ymd(1969, 12, 31);
const FOR_CLIENTS: Change =
    |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
const FOR_ANYTHING: Change =
    |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::Any];
const NO_SIGNING: Change = |params| params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
const NO_AUTHORITY: Change = |params| params.is_ca = IsCa::ExplicitNoCa;
const LAST_AUTHORITY: Change = |params| params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
const NO_NAMES: Change = |params| params.subject_alt_names.clear();
const UNKNOWN_EXTENSION: Change = |params| {
    let mut extension = CustomExtension::from_oid_content(&[1, 3, 9999], vec![5, 0]);
    extension.set_criticality(true);
    params.custom_extensions.push(extension);
};
const ELSEWHERE: Change = |params| {
    let permitted_subtrees = vec![GeneralSubtree::DnsName("elsewhere.test".into())];
    params.name_constraints =
        Some(NameConstraints { permitted_subtrees, excluded_subtrees: vec![] });
};
const WILDCARD: Change = |params| {
    params.subject_alt_names = vec![SanType::DnsName("*.example.test".try_into().unwrap())];
};
const UNTRUSTED: &str = "not signed by a trusted authority";
const NOT_ALLOWED: &str = "not allowed to sign";

fn rejected(case: Case, words: &'static str) -> Case {
    case.refused(words).never("configmaps")
}

#[test]
fn the_servers_own_certificate() {
    check(|root| {
        let stranger = Identity::self_signed("stranger", &[authority]);
        let namesake = Identity::self_signed("root", &[authority]);
        let mut cases = Vec::new();
        for (form, marks, issuer) in [
            ("issued", &[for_mocks as Change][..], Some(root)),
            ("issued with CA:TRUE", &[for_mocks, authority], Some(root)),
            ("self-signed", &[for_mocks], None),
            ("self-signed with CA:TRUE", &[for_mocks, authority], None),
        ] {
            let make = |flaw: &[Change], issuer| {
                let key = rcgen::KeyPair::generate().unwrap();
                Identity::new("api.example.test", &[marks, flaw].concat(), key, issuer)
            };
            let trusted = |what: &str, server: &Identity| {
                case(format!("{form}, {what}")).serving(server).trusting(issuer.unwrap_or(server))
            };
            let sound = make(&[], issuer);
            let mut stolen = sound.clone();
            stolen.key_pem = stranger.key_pem.clone();
            cases.extend([
                trusted("sound", &sound),
                rejected(trusted("expired", &make(&[EXPIRED], issuer)), "expired at 2001-01-01"),
                rejected(trusted("early", &make(&[EARLY], issuer)), "not valid before 2200"),
                rejected(
                    trusted("for clients", &make(&[FOR_CLIENTS], issuer)),
                    "not meant for servers",
                ),
                rejected(
                    trusted("unknown extension", &make(&[UNKNOWN_EXTENSION], issuer)),
                    "critical",
                ),
                rejected(
                    trusted("only a common name", &make(&[NO_NAMES], issuer)),
                    "not valid for api.",
                ),
                rejected(
                    trusted("another name", &sound).at("https://other.test:6443"),
                    "not valid for other.test",
                ),
                rejected(trusted("untrusted", &sound).trusting(&stranger), UNTRUSTED),
                rejected(
                    trusted("forged", &sound).serving(&make(&[], issuer.and(Some(&namesake)))),
                    UNTRUSTED,
                ),
                rejected(trusted("without its key", &stolen), "does not go with its key"),
                rejected(
                    trusted("without its key, TLS 1.2", &stolen).quirk(Quirk::OnlyTls12),
                    "does not go with its key",
                ),
            ]);
        }
        cases
    });
}

#[test]
fn the_issuers_of_a_certificate() {
    check(|root| {
        let mut cases = Vec::new();
        for (flaw, change, words) in [
            ("expired", EXPIRED, "expired at 2001-01-01"),
            ("early", EARLY, "not valid before 2200"),
            ("no authority", NO_AUTHORITY, NOT_ALLOWED),
            ("not for signing", NO_SIGNING, NOT_ALLOWED),
            ("for clients", FOR_CLIENTS, "not meant for servers"),
            ("unknown extension", UNKNOWN_EXTENSION, "critical"),
            ("for other names", ELSEWHERE, NOT_ALLOWED),
        ] {
            let flawed = Identity::self_signed("flawed", &[authority, change]);
            let middle = root.issue("middle", &[authority, change]);
            let marked = flawed.issue("server", &[for_mocks, authority]);
            cases.extend([
                rejected(
                    case(format!("root {flaw}")).trusting(&flawed).serving(&flawed.server()),
                    words,
                ),
                rejected(case(format!("intermediate {flaw}")).serving(&middle.server()), words),
                rejected(
                    case(format!("root {flaw}, CA:TRUE")).trusting(&flawed).serving(&marked),
                    "its certificate",
                ),
            ]);
        }
        for (since, start) in [("1969", SINCE_1969), ("the year 1", SINCE_YEAR_1)] {
            let early = Identity::self_signed("early", &[authority, start]);
            let ended = Identity::self_signed("ended", &[authority, start, UNTIL_1969]);
            cases.extend([
                case(format!("a root since {since}")).trusting(&early).serving(&early.server()),
                rejected(
                    case(format!("a root from {since} to 1969"))
                        .trusting(&ended)
                        .serving(&ended.server()),
                    "expired",
                ),
                rejected(
                    case(format!("a server since {since}"))
                        .serving(&root.issue("server", &[for_mocks, start])),
                    "its certificate",
                )
                .differs("starts before 1970"),
            ]);
        }
        let middle = root.issue("middle", &[authority]);
        let last = Identity::self_signed("last", &[authority, LAST_AUTHORITY]);
        let old = Identity::self_signed("old", &[authority]);
        let mut alone = middle.server();
        alone.chain.truncate(1);
        let renewed = root.reissued("root", &[authority, EXPIRED]).pem() + &root.pem();
        let junk = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\ntext\n";
        cases.extend([
            case("an intermediate").serving(&middle.server()),
            case("a trusted intermediate").serving(&alone).trusting(&middle),
            rejected(case("a missing intermediate").serving(&alone), UNTRUSTED),
            case("a root of path length 0").trusting(&last).serving(&last.server()),
            rejected(
                case("past the path length")
                    .trusting(&last)
                    .serving(&last.issue("middle", &[authority]).server()),
                NOT_ALLOWED,
            ),
            case("a root of version 1")
                .trusting(&old.clone().version_1(&old))
                .serving(&old.server()),
            case("a root twice, once expired").file("ca.pem", renewed),
            case("a bundle with junk").file("ca.pem", format!("{junk}{}{}", old.pem(), root.pem())),
            rejected(
                case("CA:TRUE below an intermediate")
                    .serving(&middle.issue("server", &[for_mocks, authority])),
                "CA:TRUE",
            )
            .differs("`CA:TRUE`"),
        ]);
        cases
    });
}

#[test]
fn the_settings_of_trust() {
    check(|root| {
        let stranger = Identity::self_signed("stranger", &[authority]);
        let (server, wildcard) = (root.server(), root.issue("server", &[WILDCARD]));
        let rsa = rcgen::KeyPair::from_pem(&KeyPair::cached().key_pem).unwrap();
        let system = |name| case(name).cluster(json!({"certificate-authority": null}));
        let insecure = |name| system(name).cluster(json!({"insecure-skip-tls-verify": true}));
        let named = |name: &str| {
            case(name).at("https://other.test:6443").cluster(json!({"tls-server-name": name}))
        };
        let own = Identity::self_signed("own", &[for_mocks, authority]);
        let expired = Identity::self_signed("expired", &[authority, EXPIRED]);
        vec![
            case("TLS 1.2").quirk(Quirk::OnlyTls12),
            case("RSA").serving(&Identity::new("server", &[for_mocks], rsa, Some(root))),
            case("the server's own certificate as authority").serving(&server).trusting(&server),
            rejected(
                case("for any purpose").serving(&root.issue("server", &[for_mocks, FOR_ANYTHING])),
                "not meant for servers",
            )
            .differs("`anyExtendedKeyUsage`"),
            case("a wildcard").serving(&wildcard),
            rejected(
                case("a wildcard's parent").serving(&wildcard).at("https://example.test:6443"),
                "not valid for",
            ),
            rejected(
                case("an address that is not listed")
                    .serving(&wildcard)
                    .at("https://127.0.0.1:6443"),
                "not valid for 127.0.0.1",
            ),
            named("api.example.test").shows("sni=api.example.test"),
            named("192.0.2.10").shows("sni=none"),
            rejected(
                named("wrong.test").at("https://api.example.test:6443"),
                "not valid for wrong.test",
            ),
            rejected(named("a b"), "tls-server-name"),
            rejected(system("the system's roots"), UNTRUSTED),
            system("SSL_CERT_FILE").env("SSL_CERT_FILE", "ca.pem"),
            system("SSL_CERT_DIR").file("roots/a.pem", root.pem()).env("SSL_CERT_DIR", "roots"),
            system("CA:TRUE in SSL_CERT_FILE")
                .env("SSL_CERT_FILE", "ca.pem")
                .trusting(&own)
                .serving(&own),
            rejected(
                system("an expired system root")
                    .env("SSL_CERT_FILE", "ca.pem")
                    .trusting(&expired)
                    .serving(&expired.server()),
                "expired",
            ),
            rejected(
                case("an authority shuts out the system's")
                    .trusting(&stranger)
                    .file("system.pem", root.pem())
                    .env("SSL_CERT_FILE", "system.pem"),
                UNTRUSTED,
            ),
            insecure("insecure").serving(&stranger),
            insecure("insecure, version 1").serving(&server.clone().version_1(root)),
            rejected(
                case("insecure beside an authority")
                    .cluster(json!({"insecure-skip-tls-verify": true})),
                "keep one",
            ),
            rejected(
                case("version 1, so no names").serving(&server.clone().version_1(root)),
                "its certificate",
            ),
        ]
    });
}
