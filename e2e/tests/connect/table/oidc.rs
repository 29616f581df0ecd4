//! `auth-provider: oidc`, against an issuer that takes each refresh token once.

use tenantseal_e2e::{Value, json};

use crate::case::{Case, case, patch};
use crate::mocks::{FUTURE, ISSUER, PAST, PROXY, Quirk, SOCKS, id_token};
use crate::pki::base64;
use crate::world::check;

const SPARES: &str = "An OIDC refresh token";

/// Its id token has expired.
pub fn oidc(name: &str, changes: Value) -> Case {
    let mut config = json!({
        "idp-issuer-url": ISSUER,
        "idp-certificate-authority": "ca.pem",
        "client-id": "my app",
        "client-secret": "hunter2+/",
        "id-token": id_token(0, PAST),
        "refresh-token": "hunter2-refresh-0",
    });
    patch(&mut config, changes);
    case(name).user(json!({"auth-provider": {"name": "oidc", "config": config}}))
}

#[test]
fn tokens_are_renewed_and_saved() {
    check(|root| {
        let renewed = |name, changes| {
            oidc(name, changes).shows("hunter2-id-1 host").shows("holds hunter2-id-1")
        };
        let usual = |name| renewed(name, json!({}));
        let provider = |name: &str| {
            case(name).user(
                json!({"auth-provider": {"name": name, "config": {"access-token": "hunter2"}}}),
            )
        };
        vec![
            oidc("a valid token", json!({"id-token": id_token(0, FUTURE)}))
                .shows("hunter2-id-0 host")
                .never("issuer"),
            usual("an expired token")
                .shows("config holds hunter2-refresh-1")
                .never("holds hunter2-refresh-0"),
            renewed("no id token", json!({"id-token": null})),
            renewed("no client secret", json!({"client-secret": null})),
            renewed("a slash after the issuer", json!({"idp-issuer-url": format!("{ISSUER}/")})),
            renewed(
                "authority data",
                json!({"idp-certificate-authority": null, "idp-certificate-authority-data": base64(&root.pem())}),
            ),
            renewed("the system's roots", json!({"idp-certificate-authority": null}))
                .env("SSL_CERT_FILE", "ca.pem"),
            usual("a login in the form").quirk(Quirk::LoginInForm).shows("client_id=my+app"),
            usual("no new refresh token")
                .quirk(Quirk::KeepsRefreshToken)
                .shows("holds hunter2-refresh-0"),
            usual("in the second file")
                .moved_to("second")
                .env("KUBECONFIG", "config:second")
                .shows("second holds hunter2-refresh-1"),
            usual("behind a link")
                .moved_to("second")
                .after("ln -sf second config")
                .shows("second holds hunter2-refresh-1"),
            usual("through the variable's proxy")
                .env("HTTPS_PROXY", PROXY)
                .shows("CONNECT example.test"),
            usual("not through the cluster's proxy")
                .cluster(json!({"proxy-url": SOCKS}))
                .never("SOCKS example.test"),
            oidc("--token", json!({})).flags("--token t").never("issuer"),
            oidc("an untrusted issuer", json!({"idp-certificate-authority": null}))
                .flags("--insecure-skip-tls-verify")
                .refused("trusted authority")
                .never("issuer"),
            oidc("a spent refresh token", json!({"refresh-token": "hunter2-refresh-9"}))
                .refused("log in again"),
            oidc("no refresh token", json!({"refresh-token": null})).refused("no refresh-token"),
            oidc("no JWT", json!({"id-token": "hunter2"})).refused("not a JWT"),
            oidc("no issuer", json!({"idp-issuer-url": null})).refused("no idp-issuer-url"),
            oidc("no client", json!({"client-id": ""})).refused("no client-id"),
            oidc("no id token in the reply", json!({}))
                .quirk(Quirk::NoIdToken)
                .refused("scope openid")
                .never("holds hunter2-refresh-0")
                .differs(SPARES),
            oidc("a read-only kubeconfig", json!({}))
                .after("mount --bind -o ro config config")
                .refused("cannot save new tokens")
                .never("issuer")
                .differs(SPARES),
            provider("unknown").refused("no auth-provider \"unknown\""),
        ]
    });
}
