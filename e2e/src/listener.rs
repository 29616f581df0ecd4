//! What the servers that tests run on loopback have in common.

use std::io::BufRead;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ureq::http;

/// Stops accepting when dropped.
pub struct Listener {
    pub address: SocketAddr,
    is_closed: Arc<AtomicBool>,
}

impl Listener {
    /// Serves each connection on a thread of its own. An error closes the connection.
    pub fn start(serve: impl Fn(TcpStream) -> anyhow::Result<()> + Send + Sync + 'static) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let listener = Self { address: socket.local_addr().unwrap(), is_closed: Arc::default() };
        let (serve, is_closed) = (Arc::new(serve), listener.is_closed.clone());
        std::thread::spawn(move || {
            for client in socket.incoming().take_while(|_| !is_closed.load(SeqCst)).flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || {
                    client.set_nodelay(true)?;
                    serve(client)
                });
            }
        });
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

/// The next HTTP/1.1 request, with `origin` before its path and no `Host`.
pub fn read_request(
    reader: &mut impl BufRead,
    origin: &str,
) -> anyhow::Result<http::Request<Vec<u8>>> {
    let mut lines = reader.by_ref().lines();
    let first = lines.next().transpose()?.unwrap_or_default();
    let [method, path, _] = first.split(' ').collect::<Vec<_>>()[..] else {
        anyhow::bail!("the connection was closed");
    };
    let mut request = http::Request::builder().method(method).uri(format!("{origin}{path}"));
    let mut body = Vec::new();
    while let Some((name, value)) = lines.next().transpose()?.unwrap_or_default().split_once(": ") {
        match name.to_lowercase().as_str() {
            "host" => {}
            "content-length" => body.resize(value.parse()?, 0),
            _ => request = request.header(name, value),
        }
    }
    reader.read_exact(&mut body)?;
    Ok(request.body(body)?)
}
