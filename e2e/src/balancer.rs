//! A TCP load balancer before the API server, which can hide an outage from its clients.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};

use crate::gate::{Closed, Gate};
use crate::listener::Listener;
use crate::plane::ControlPlane;

pub struct Balancer {
    listener: Listener,
    gate: Gate,
}

impl Balancer {
    pub fn start(plane: &ControlPlane) -> Self {
        let (backend, gate) = (plane.url().replace("https://", ""), Gate::default());
        let shared_gate = gate.clone();
        let listener = Listener::start(move |client| {
            shared_gate.pass();
            let server = TcpStream::connect(&backend)?;
            server.set_nodelay(true)?;
            std::thread::scope(|scope| {
                scope.spawn(|| forward(&client, &server, &shared_gate));
                forward(&server, &client, &shared_gate);
            });
            Ok(())
        });
        Self { listener, gate }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.listener.address)
    }

    /// Meanwhile it accepts connections, and passes no byte on.
    pub fn hold(&self) -> Closed {
        self.gate.close()
    }
}

fn forward(mut from: &TcpStream, mut to: &TcpStream, gate: &Gate) {
    let mut buffer = vec![0; 1 << 16];
    let mut forward_chunk = || -> io::Result<usize> {
        let length = from.read(&mut buffer)?;
        if length > 0 {
            gate.pass();
            to.write_all(&buffer[..length])?;
        }
        Ok(length)
    };
    while let Ok(1..) = forward_chunk() {}
    // The other side may have gone first.
    let _ = to.shutdown(Shutdown::Both);
}
