//! An API server, an OIDC issuer, a web server and three proxies, which note what they see.
//! Their ports are fixed, since the network is the test's own.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard};

use data_encoding::{BASE64, BASE64URL_NOPAD};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{DigitallySignedStruct, ServerConfig, ServerConnection, StreamOwned};
use tenantseal_e2e::{KeyPair, OwnNetwork, json};

use crate::pki::{Identity, common_name};

pub const SERVER: &str = "https://api.example.test:6443";
pub const PLAIN_PORT: u16 = 8001;
pub const PROXY: &str = "http://proxy.test:3128";
pub const TLS_PROXY: &str = "https://proxy.test:3129";
pub const SOCKS: &str = "socks5://proxy.test:1080";
pub const ISSUER: &str = "https://example.test:6443/issuer";
/// The year 2100, and 2001.
pub const FUTURE: u64 = 4_102_444_800;
pub const PAST: u64 = 1_000_000_000;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Quirk {
    #[default]
    None,
    OnlyTls12,
    NeedsClientCertificate,
    ClosesConnections,
    /// The issuer wants the client's name in the form, not in a header.
    LoginInForm,
    NoIdToken,
    ExpiredIdTokens,
    KeepsRefreshToken,
}

pub struct State {
    pub identity: Identity,
    pub quirk: Quirk,
    pub seen: Vec<String>,
    pub renewals: usize,
}

#[derive(Clone)]
pub struct Mocks(Arc<Mutex<State>>);

trait Io: Read + Write {}
impl<T: Read + Write> Io for T {}
type Stream = BufReader<Box<dyn Io>>;

struct Request {
    method: String,
    target: String,
    headers: BTreeMap<String, Vec<String>>,
    body: String,
}

pub fn id_token(number: usize, expires: u64) -> String {
    let claims = BASE64URL_NOPAD.encode(json!({"exp": expires}).to_string().as_bytes());
    format!("e30.{claims}.hunter2-id-{number}")
}

impl Mocks {
    pub fn start(_: &OwnNetwork, identity: Identity) -> Self {
        let state = State { identity, quirk: Quirk::None, seen: Vec::new(), renewals: 0 };
        let mocks = Self(Arc::new(Mutex::new(state)));
        for address in ["127.0.0.1", "192.0.2.10"] {
            for port in [6443, PLAIN_PORT, 3128, 3129, 1080] {
                let (listener, mocks) =
                    (TcpListener::bind((address, port)).unwrap(), mocks.clone());
                std::thread::spawn(move || {
                    for socket in listener.incoming().map(Result::unwrap) {
                        socket.set_nodelay(true).unwrap();
                        let mocks = mocks.clone();
                        std::thread::spawn(move || {
                            mocks.serve(port, BufReader::new(Box::new(socket)))
                        });
                    }
                });
            }
        }
        mocks
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn note(&self, event: String) {
        self.state().seen.push(event);
    }

    /// A proxy resolves and dials nothing: it goes on as the mock that has the port asked for.
    fn serve(&self, port: u16, stream: Stream) -> io::Result<()> {
        match port {
            1080 => self.socks(stream),
            3129 | 6443 => {
                let (stream, peer) = self.accept_tls(stream)?;
                self.http(port, stream, &peer)
            }
            _ => self.http(port, stream, "plain"),
        }
    }

    fn accept_tls(&self, stream: Stream) -> io::Result<(Stream, String)> {
        let (identity, quirk) = {
            let state = self.state();
            (state.identity.clone(), state.quirk)
        };
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let key = PrivatePkcs8KeyDer::from(identity.key().serialize_der());
        let key = provider.key_provider.load_private_key(key.into()).unwrap();
        let pair = CertifiedKey::new(identity.chain.into_iter().map(Into::into).collect(), key);
        let versions = match quirk {
            Quirk::OnlyTls12 => &[&rustls::version::TLS12],
            _ => rustls::ALL_VERSIONS,
        };
        let config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)
            .unwrap()
            .with_client_cert_verifier(Arc::new(AnyClient(quirk == Quirk::NeedsClientCertificate)))
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(pair)));
        let mut tls =
            StreamOwned::new(ServerConnection::new(config.into()).unwrap(), stream.into_inner());
        if let Err(error) = tls.conn.complete_io(&mut tls.sock) {
            // Closing with bytes unread would reset the connection before the alert is read.
            if quirk == Quirk::NeedsClientCertificate {
                io::copy(&mut tls.sock, &mut io::sink())?;
            }
            return Err(error);
        }
        let client = tls.conn.peer_certificates().unwrap_or_default().iter();
        let client: String = client.map(|der| format!(" client={}", common_name(der))).collect();
        let peer = format!("sni={}{client}", tls.conn.server_name().unwrap_or("none"));
        Ok((BufReader::new(Box::new(tls)), peer))
    }

    fn socks(&self, mut stream: Stream) -> io::Result<()> {
        fn bytes(stream: &mut Stream, count: u8) -> io::Result<Vec<u8>> {
            let mut bytes = vec![0; count.into()];
            stream.read_exact(&mut bytes).map(|()| bytes)
        }
        fn counted(stream: &mut Stream) -> io::Result<String> {
            let count = bytes(stream, 1)?[0];
            Ok(String::from_utf8_lossy(&bytes(stream, count)?).into_owned())
        }
        bytes(&mut stream, 1)?;
        let has_login = counted(&mut stream)?.contains('\x02');
        stream.get_mut().write_all(&[5, if has_login { 2 } else { 0 }])?;
        let mut login = String::new();
        if has_login {
            bytes(&mut stream, 1)?;
            login = format!(" {}:{}", counted(&mut stream)?, counted(&mut stream)?);
            stream.get_mut().write_all(&[1, 0])?;
        }
        let host = match bytes(&mut stream, 4)?[3] {
            1 => Ipv4Addr::from_octets(bytes(&mut stream, 4)?.try_into().unwrap()).to_string(),
            4 => Ipv6Addr::from_octets(bytes(&mut stream, 16)?.try_into().unwrap()).to_string(),
            _ => counted(&mut stream)?,
        };
        let port = u16::from_be_bytes(bytes(&mut stream, 2)?.try_into().unwrap());
        self.note(format!("proxy SOCKS {host}:{port}{login}"));
        stream.get_mut().write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        self.serve(port, stream)
    }

    fn http(&self, port: u16, mut stream: Stream, peer: &str) -> io::Result<()> {
        loop {
            let request = Request::read(&mut stream)?;
            if matches!(port, 3128 | 3129) {
                let verb = if request.method == "CONNECT" { "CONNECT" } else { "FORWARD" };
                let (target, login) = (request.path(), request.shown(&["proxy-authorization"]));
                self.note(format!("proxy {verb} {target}{login} {peer}"));
                if login.contains("wrong") {
                    return stream.get_mut().write_all(b"HTTP/1.1 407 -\r\n\r\n");
                }
                if verb == "CONNECT" {
                    stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                    let port = target.rsplit(':').next().unwrap().parse().unwrap();
                    return self.serve(if port == 443 { 6443 } else { port }, stream);
                }
            }
            let (head, body) = self.answer(&request, peer);
            let closes = self.state().quirk == Quirk::ClosesConnections;
            let connection = if closes { "close" } else { "keep-alive" };
            let length = body.len() + usize::from(request.target.contains("/stalls/"));
            let reply = format!(
                "HTTP/1.1 {head}\r\nContent-Type: application/json\r\n\
                 Content-Length: {length}\r\nConnection: {connection}\r\n\r\n{body}"
            );
            if !request.target.contains("/silent/") {
                stream.get_mut().write_all(reply.as_bytes())?;
            }
        }
    }

    fn answer(&self, request: &Request, peer: &str) -> (String, String) {
        let path = request.path();
        let headers = request.shown(&["host", "authorization", "impersonate-"]);
        self.note(format!("{path}{headers} {peer}"));
        let ok = |body: String| ("200 OK".to_owned(), body);
        let pem = &KeyPair::cached().cert_pem;
        let published = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "tenantseal-red", "labels": {"tenantseal.dev/controller-id": "red"}},
            "data": {"cert.pem": pem, "home": "home"},
        });
        match path.rsplit('/').next().unwrap() {
            _ if headers.contains("revoked") => status(401, "Unauthorized"),
            _ if path.starts_with("/moved/") => redirect(&request.target["/moved".len()..]),
            "to" => redirect(request.target.split_once('?').unwrap().1),
            "circle" => redirect("/circle"),
            "huge" => ok(" ".repeat(1 << 20) + pem),
            "cert.pem" => ok(pem.clone()),
            "configmaps" if request.method == "POST" => ok(published.to_string()),
            "configmaps" => ok(json!({"metadata": {}, "items": [published]}).to_string()),
            "openid-configuration" => {
                ok(json!({"token_endpoint": format!("{ISSUER}/token")}).to_string())
            }
            "token" => self.renew_tokens(request),
            _ => status(404, "NotFound"),
        }
    }

    /// Each refresh token is taken once.
    fn renew_tokens(&self, request: &Request) -> (String, String) {
        let mut form = Vec::from_iter(request.body.split('&'));
        form.sort();
        self.note(format!("form {}", form.join(" ")));
        let mut state = self.state();
        let refusal = |code| json!({"error": code, "error_description": request.body}).to_string();
        if state.quirk == Quirk::LoginInForm && !request.body.contains("client_id=") {
            return ("401 -".into(), refusal("invalid_client"));
        }
        if !form.contains(&format!("refresh_token=hunter2-refresh-{}", state.renewals).as_str()) {
            return ("400 -".into(), refusal("invalid_grant"));
        }
        state.renewals += 1;
        let expires = if state.quirk == Quirk::ExpiredIdTokens { PAST } else { FUTURE };
        let mut tokens = json!({"access_token": "a", "token_type": "bearer"});
        if state.quirk != Quirk::NoIdToken {
            tokens["id_token"] = id_token(state.renewals, expires).into();
        }
        if state.quirk != Quirk::KeepsRefreshToken {
            tokens["refresh_token"] = format!("hunter2-refresh-{}", state.renewals).into();
        }
        ("200 OK".into(), tokens.to_string())
    }
}

fn redirect(location: &str) -> (String, String) {
    (format!("307 -\r\nLocation: {location}"), String::new())
}

fn status(code: u16, reason: &str) -> (String, String) {
    let body = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code, "reason": reason, "message": reason,
    });
    (format!("{code} -"), body.to_string())
}

impl Request {
    fn read(stream: &mut Stream) -> io::Result<Self> {
        if !stream.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
            stream.get_mut().write_all(b"HTTP/1.1 400 -\r\n\r\n")?;
            io::copy(stream, &mut io::sink())?;
        }
        let mut head = String::new();
        while stream.read_line(&mut head)? > 2 {}
        let [method, target, _] = head.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        let mut headers = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in head.lines().skip(1).filter_map(|line| line.split_once(": ")) {
            // The API server unescapes the names of extras.
            let name = name.to_lowercase().replace("%2e", ".").replace("%2d", "-");
            headers.entry(name).or_default().push(value.to_owned());
        }
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n[0].parse().unwrap())];
        stream.read_exact(&mut body)?;
        let body = String::from_utf8_lossy(&body).into_owned();
        Ok(Self { method: method.to_owned(), target: target.to_owned(), headers, body })
    }

    fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    fn shown(&self, prefixes: &[&str]) -> String {
        let readable = |value: &String| match value.strip_prefix("Basic ") {
            Some(login) => String::from_utf8(BASE64.decode(login.as_bytes()).unwrap()).unwrap(),
            None => value.clone(),
        };
        let is_wanted = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let wanted = self.headers.iter().filter(|(name, _)| is_wanted(name));
        wanted
            .map(|(name, values)| {
                format!(" {name}={}", Vec::from_iter(values.iter().map(readable)).join("+"))
            })
            .collect()
    }
}

/// Takes any client certificate, of any version. The field says whether one is required.
#[derive(Debug)]
struct AnyClient(bool);

type Verdict<T> = Result<T, rustls::Error>;

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        self.0
    }

    fn root_hint_subjects(&self) -> &[rustls::DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Verdict<ClientCertVerified> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        provider.signature_verification_algorithms.supported_schemes()
    }
}
