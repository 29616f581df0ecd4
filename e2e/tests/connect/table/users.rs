//! Tokens, passwords, client certificates and impersonation.

use tenantseal_e2e::{KeyPair, json};

use super::FORGIVEN;
use crate::case::case;
use crate::mocks::Quirk;
use crate::pki::{Identity, authority, base64};
use crate::world::check;

#[test]
fn tokens_passwords_and_impersonation() {
    check(|_| {
        let from_file =
            |name, text| case(name).user(json!({"tokenFile": "token"})).file("token", text);
        let both = |name| case(name).user(json!({"token": "hunter2-held", "tokenFile": "token"}));
        let extra = json!({"example.com/team-name": ["a", "b"], "100%": ["c"]});
        vec![
            from_file("a token file", "hunter2").shows("Bearer hunter2 "),
            from_file("a token file with a newline", "hunter2\n").shows("Bearer hunter2 "),
            from_file("a token file with blanks", " hunter2 \r\n\r\n").shows("Bearer hunter2 "),
            from_file("a token file of two lines", "hunter2\nhunter2\n").refused("line break"),
            from_file("an empty token file", "\n").refused("it is empty"),
            case("an absent token file").user(json!({"tokenFile": "absent"})).refused("absent"),
            both("the file before the token").file("token", "hunter2-file").shows("hunter2-file"),
            both("the token if there is no file").shows("hunter2-held"),
            case("an empty token").user(json!({"token": "", "tokenFile": "t"})).file("t", "hunter2").shows("Bearer hunter2"),
            case("a token with a newline").user(json!({"token": "hunter2\n"})).differs(FORGIVEN),
            case("a password").user(json!({"username": "me", "password": "hunter2:\u{e9}"})).shows("=me:hunter2:\u{e9}"),
            case("a username alone").user(json!({"username": "me"})).shows("authorization=me: "),
            case("a token and a password").user(json!({"token": "hunter2", "username": "me"})).refused("keep one"),
            case("no credentials").user(json!({})).never("authorization").differs("No credentials"),
            case("impersonation")
                .user(json!({"token": "t", "as": "J\u{fc}rgen", "as-uid": "7", "as-groups": ["g", "h"], "as-user-extra": extra}))
                .shows("impersonate-group=g+h impersonate-uid=7 impersonate-user=J\u{fc}rgen")
                .shows("impersonate-extra-example.com%2fteam-name=a+b"),
            case("empty impersonation").user(json!({"token": "t", "as": "", "as-groups": []})).never("impersonate"),
            case("groups with no user").user(json!({"token": "t", "as-groups": ["g"]})).refused("--as"),
            case("a UID with no user").user(json!({"token": "t", "as-uid": "7"})).refused("--as"),
            case("a line break in a user").user(json!({"token": "t", "as": "a\r\nb: c"})).refused("header"),
            case("impersonation in the clear").at("http://api.example.test:8001").flags("--as me").shows("impersonate-user=me"),
        ]
    });
}

#[test]
fn client_certificates() {
    check(|root| {
        let me = root.issue("me", &[]);
        let with_key = |key| Identity::new("me", &[], key, Some(root));
        let of_kind = |kind| with_key(rcgen::KeyPair::generate_for(kind).unwrap());
        let rsa = with_key(rcgen::KeyPair::from_pem(&KeyPair::cached().key_pem).unwrap());
        let files = json!({"client-certificate": "me.pem", "client-key": "me.key"});
        let pair = |name, certificate: &str, key: &str| {
            case(name)
                .user(files.clone())
                .file("me.pem", certificate)
                .file("me.key", key)
                .shows("client=me")
        };
        let of = |name, who: &Identity| pair(name, &who.pem(), &who.key_pem);
        let held = json!({"client-certificate-data": base64(&me.pem()), "client-key-data": base64(&me.key_pem)});
        let parameters =
            "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n";
        let together = me.key_pem.clone() + &me.pem();
        vec![
            of("files", &me),
            case("data").user(held.clone()).shows("client=me"),
            of("version 1", &me.clone().version_1(root)),
            of("version 1 with RSA", &rsa.clone().version_1(root)),
            of("under TLS 1.2", &me).quirk(Quirk::OnlyTls12),
            of("P-384", &of_kind(&rcgen::PKCS_ECDSA_P384_SHA384)),
            of("P-521", &of_kind(&rcgen::PKCS_ECDSA_P521_SHA512)),
            of("Ed25519", &of_kind(&rcgen::PKCS_ED25519)),
            of("a chain", &root.issue("middle", &[authority]).issue("me", &[]))
                .shows("client=middle"),
            pair("PKCS#1", &rsa.pem(), &rsa.bare_key_pem("RSA PRIVATE KEY")),
            pair("a wrong label", &rsa.pem(), &rsa.key_pem.replace("PRIVATE", "RSA PRIVATE")),
            pair("one file for both", &together, &together),
            pair(
                "text and parameters first",
                &format!("subject=me\n{}", me.pem()),
                &format!("{parameters}{}", me.key_pem),
            ),
            pair("CRLF", &me.pem().replace('\n', "\r\n"), &me.key_pem.replace('\n', "\r\n")),
            pair("another's key", &me.pem(), &root.key_pem).refused("does not go with"),
            pair(
                "an encrypted key",
                &me.pem(),
                &me.pem().replace("CERTIFICATE", "ENCRYPTED PRIVATE KEY"),
            )
            .refused("unencrypted"),
            pair("no certificate", "text", &me.key_pem).refused("not a PEM certificate"),
            of("beside a token", &me).flags("--token hunter2").shows("Bearer hunter2"),
            case("no key").user(json!({"client-certificate": "ca.pem"})).refused("no client-key"),
            case("a key alone")
                .user(json!({"token": "t", "client-key": "absent"}))
                .never("client="),
            case("the server wants one")
                .quirk(Quirk::NeedsClientCertificate)
                .refused("requires a client certificate"),
            of("flags", &me)
                .user(json!({}))
                .flags("--client-certificate me.pem --client-key me.key"),
            of("flags over data", &me)
                .user(held)
                .flags("--client-certificate me.pem --client-key me.key")
                .differs(super::FLAG_WINS),
        ]
    });
}
