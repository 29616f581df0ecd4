//! `proxy-url`, and the variables that Go reads.

use tenantseal_e2e::json;

use super::FORGIVEN;
use crate::case::case;
use crate::mocks::{PROXY, SERVER, SOCKS, TLS_PROXY};
use crate::pki::{Identity, authority};
use crate::world::check;

const TUNNEL: &str = "proxy CONNECT api.example.test:6443";
const PLAIN: &str = "http://api.example.test:8001";
const SIX: &str = "https://[2001:db8::1]:6443";

#[test]
fn which_proxy_is_used_and_how() {
    check(|root| {
        let set = |url: &str| case(format!("proxy-url {url}")).cluster(json!({"proxy-url": url}));
        let with = |name, url: &str| case(format!("{name}={url}")).env(name, url);
        let stranger = Identity::self_signed("stranger", &[authority]);
        vec![
            set(PROXY).shows(TUNNEL),
            set(TLS_PROXY).shows(TUNNEL).shows("sni=proxy.test"),
            set(TLS_PROXY)
                .cluster(json!({"tls-server-name": "example.test"}))
                .never("sni=proxy.test"),
            set(TLS_PROXY)
                .trusting(&stranger)
                .file("system.pem", root.pem())
                .env("SSL_CERT_FILE", "system.pem")
                .refused("trusted authority")
                .never("proxy"),
            set(SOCKS).shows("proxy SOCKS api.example.test:6443"),
            set("socks5://proxy.test").shows("proxy SOCKS"),
            set("socks5://me:hunter2%40@proxy.test:1080").shows("6443 me:hunter2@"),
            set("http://me:hunter2%40%3A@proxy.test:3128/")
                .shows("proxy-authorization=me:hunter2@:"),
            set("http://me@proxy.test:3128").shows("proxy-authorization=me: "),
            set("http://wrong:hunter2@proxy.test:3128").refused("proxy authorization required"),
            set("http://me:hunter2@proxy.test:1")
                .refused("through proxy http://proxy.test:1: Connection refused"),
            set("socks5://me:hunter2@proxy.test:1").refused("Connection refused"),
            set("ftp://me:hunter2@proxy.test:3128").refused("proxy-url"),
            set("proxy.test:3128").shows(TUNNEL).differs(FORGIVEN),
            set("socks5h://proxy.test:1080").shows("proxy SOCKS").differs(FORGIVEN),
            set(PROXY).env("NO_PROXY", "*").shows(TUNNEL),
            set(PROXY).env("HTTPS_PROXY", SOCKS).never("SOCKS"),
            set(PROXY).at("https://127.0.0.1:6443").shows("proxy CONNECT 127.0.0.1:6443"),
            set(PROXY).at("https://api.example.test").shows("proxy CONNECT api.example.test:443"),
            set(PROXY).at(SIX).shows("proxy CONNECT [2001:db8::1]:6443"),
            set(PROXY).at("http://127.0.0.1:8001").shows("proxy FORWARD").never("hunter2"),
            set(SOCKS).at(SIX).shows("proxy SOCKS 2001:db8::1"),
            set(SOCKS).at(PLAIN).shows("proxy SOCKS api.example.test:8001"),
            with("HTTPS_PROXY", PROXY).shows(TUNNEL),
            with("https_proxy", PROXY).shows(TUNNEL),
            with("HTTPS_PROXY", "proxy.test:3128").shows(TUNNEL),
            with("HTTPS_PROXY", "127.0.0.1:3128").shows(TUNNEL),
            with("HTTPS_PROXY", "me:hunter2@proxy.test:3128")
                .shows("proxy-authorization=me:hunter2"),
            with("HTTPS_PROXY", "http://me:hunter2@x@proxy.test:3128").shows("me:hunter2@x"),
            with("HTTPS_PROXY", TLS_PROXY).shows(TUNNEL),
            with("HTTPS_PROXY", SOCKS).shows("proxy SOCKS api.example.test"),
            with("HTTPS_PROXY", "socks5h://proxy.test:1080").shows("proxy SOCKS api.example.test"),
            with("HTTPS_PROXY", PROXY).env("https_proxy", SOCKS).shows(TUNNEL),
            with("HTTPS_PROXY", "").env("https_proxy", PROXY).shows(TUNNEL),
            with("HTTPS_PROXY", "http://me:hunter2@proxy.test:port").refused("HTTPS_PROXY"),
            with("HTTPS_PROXY", "http://%zz").refused("HTTPS_PROXY").differs("A proxy variable"),
            with("HTTPS_PROXY", "ftp://proxy.test:3128")
                .refused("HTTPS_PROXY")
                .differs("A proxy variable"),
            with("HTTPS_PROXY", "http://%zz").env("NO_PROXY", "example.test"),
            with("HTTP_PROXY", PROXY).never("proxy"),
            with("ALL_PROXY", PROXY).never("proxy"),
            with("HTTPS_PROXY", PROXY).at(PLAIN).never("proxy"),
            with("http_proxy", "me:hunter2@proxy.test:3128")
                .at(PLAIN)
                .shows("FORWARD http://api.example.test:8001/api")
                .shows("me:hunter2"),
            with("HTTP_PROXY", TLS_PROXY).at(PLAIN).env("SSL_CERT_FILE", "ca.pem").shows("FORWARD"),
            with("HTTP_PROXY", PROXY)
                .at(PLAIN)
                .env("REQUEST_METHOD", "GET")
                .refused("REQUEST_METHOD"),
        ]
    });
}

#[test]
fn which_hosts_are_exempt() {
    const ADDRESS: &str = "https://192.0.2.10:6443";
    let direct = [
        (SERVER, "*"),
        (SERVER, "a.test, *"),
        (SERVER, "example.test,"),
        (SERVER, "api.example.test"),
        (SERVER, ".example.test"),
        (SERVER, "*.example.test"),
        (SERVER, " ,a.test , EXAMPLE.Test "),
        (SERVER, "example.test:6443"),
        (SERVER, "[,:,/,<local>,\u{e9} x,example.test"),
        ("https://example.test:6443", "example.test"),
        ("https://b\u{fc}cher.test:6443", "b\u{fc}cher.test"),
        (ADDRESS, "192.0.2.10"),
        (ADDRESS, "192.0.2.10:6443"),
        (ADDRESS, "192.0.2.0/24"),
        (ADDRESS, "192.0.2.77/24"),
        (ADDRESS, "::ffff:192.0.2.10"),
        ("https://localhost:6443", ""),
        ("https://127.0.0.1:6443", ""),
    ];
    let proxied = [
        (SERVER, "ample.test"),
        (SERVER, "api.example"),
        (SERVER, "*example.test"),
        (SERVER, "api.*"),
        (SERVER, "."),
        (SERVER, "example.test."),
        (SERVER, "example.test:443"),
        (SERVER, "a.test example.test"),
        (SERVER, "a.test;example.test"),
        (SERVER, "https://api.example.test"),
        (SERVER, "127.0.0.1,127.0.0.0/8,0.0.0.0/0"),
        ("https://example.test:6443", ".example.test,*.example.test"),
        (ADDRESS, "192.0.2.1,192.0.2.10:443,192.0.3.0/24,192.0.2.*,192.0.2.0/33"),
        (ADDRESS, ".2.10"),
        (SIX, "2001:db8::2,[2001:db8::1]:443,2001:db9::/32,[2001:db8::1]"),
    ];
    // Nothing in the test's network has this address, so only a proxy could answer for it.
    let unreachable = ["2001:db8::1", "2001:DB8:0::1", "[2001:db8::1]:6443", "2001:db8::/32"];
    check(|_| {
        let row = |(server, list): (&str, &str)| {
            case(format!("{server} with {list:?}"))
                .at(server)
                .env("HTTPS_PROXY", PROXY)
                .env("NO_PROXY", list)
        };
        let mut cases = Vec::from_iter(direct.map(|one| row(one).never("proxy")));
        cases.extend(proxied.map(|one| row(one).shows("proxy CONNECT")));
        cases.extend(unreachable.map(|list| row((SIX, list)).never("proxy").refused("6443: ")));
        cases.push(row((SERVER, "")).env("no_proxy", "example.test").never("proxy"));
        cases.push(row((SERVER, "a.test")).env("no_proxy", "example.test").shows(TUNNEL));
        cases
    });
}
