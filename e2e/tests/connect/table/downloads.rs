//! `--cert URL`, with kubeseal as the judge.

use tenantseal_e2e::json;

use crate::case::case;
use crate::mocks::{PROXY, SERVER, SOCKS, TLS_PROXY};
use crate::pki::{Identity, authority, for_mocks};
use crate::world::check;

const SECURE: &str = "https://api.example.test:6443/cert.pem";
const PLAIN: &str = "http://api.example.test:8001/cert.pem";

#[test]
fn a_certificate_is_fetched_by_the_same_rules() {
    check(|_| {
        let from = |url: &str| case(url).downloading(url);
        let with = |name, value: &str| {
            case(format!("{name}={value}")).downloading(SECURE).env(name, value)
        };
        let moved = |to: &str| from(&format!("{SERVER}/to?{to}"));
        let own = Identity::self_signed("own", &[for_mocks, authority]);
        vec![
            from(SECURE).shows("/cert.pem").never("authorization"),
            from(PLAIN).shows("plain"),
            from("https://me:hunter2@api.example.test:6443/cert.pem?hunter2").shows("=me:hunter2"),
            from("https://me:hunter2@api.example.test:6443/absent?hunter2").refused("404"),
            from("https://me:hunter2@other.test:6443/cert.pem").refused("not valid for other.test"),
            from(SECURE).serving(&own).trusting(&own),
            from(SECURE)
                .serving(&own)
                .flags("--insecure-skip-tls-verify")
                .refused("trusted authority"),
            with("HTTPS_PROXY", "proxy.test:3128").shows("proxy CONNECT"),
            with("https_proxy", TLS_PROXY).shows("proxy CONNECT"),
            with("HTTPS_PROXY", SOCKS).shows("proxy SOCKS api.example.test"),
            with("HTTPS_PROXY", PROXY).env("NO_PROXY", "example.test,").never("proxy"),
            with("HTTP_PROXY", PROXY).never("proxy"),
            with("ALL_PROXY", PROXY).never("proxy"),
            from("https://localhost:6443/cert.pem").env("HTTPS_PROXY", PROXY).never("proxy"),
            from(PLAIN).env("HTTP_PROXY", PROXY).shows("proxy FORWARD"),
            from(SECURE).cluster(json!({"proxy-url": PROXY})).never("proxy"),
            moved("/cert.pem").shows("/cert.pem"),
            moved("https://example.test:6443/cert.pem")
                .env("HTTPS_PROXY", PROXY)
                .env("NO_PROXY", ".example.test")
                .shows("CONNECT example.test")
                .never("CONNECT api"),
            from("https://me:hunter2@localhost:6443/to?https://example.test:6443/cert.pem")
                .shows("/cert.pem host="),
            from(&format!("{SERVER}/circle")).refused("redirects"),
            moved(PLAIN).refused("from https to http").never("plain").differs("`--cert URL`"),
            from(&format!("{SERVER}/huge")).refused("limit of 1 MiB").differs("`--cert URL`"),
        ]
    });
}
