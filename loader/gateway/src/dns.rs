//! The sandbox's name server. It answers from the policy alone, and asks no other server.

use crate::Gateway;
use crate::limits::{STEP_TIMEOUT, within};
use policy_format::net::{Host, Name};
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

const HEADER: usize = 12;
/// Ample for one question and its options.
const MAX_QUERY: usize = 1232;
const TYPE_A_CLASS_IN: [u8; 4] = [0, 1, 0, 1];
const TTL_SECONDS: u32 = 60;
const NO_ERROR: u8 = 0;
const FORMAT_ERROR: u8 = 1;
const NO_SUCH_NAME: u8 = 3;

struct Question<'a> {
    /// `None` if the labels do not make a host name.
    name: Option<Name>,
    wants_ipv4: bool,
    bytes: &'a [u8],
}

/// The single question of a standard query.
fn question(query: &[u8]) -> Option<Question<'_>> {
    let (header, body) = query.split_first_chunk::<HEADER>()?;
    if header[2] & 0xf8 != 0 || header[4..6] != [0, 1] {
        return None;
    }
    let (mut labels, mut at) = (Vec::new(), 0);
    loop {
        // A greater length is a compression pointer, which a query's first name cannot have.
        let length = usize::from(*body.get(at).filter(|n| **n < 64 && at < 255)?);
        at += 1 + length;
        if length == 0 {
            break;
        }
        labels.push(body.get(at - length..at)?);
    }
    let is_plain = labels.iter().all(|label| !label.contains(&b'.'));
    let text = String::from_utf8(labels.join(&b'.')).ok();
    let bytes = body.get(..at + 4)?;
    Some(Question {
        name: text.filter(|_| is_plain).and_then(|text| text.parse().ok()),
        wants_ipv4: bytes.ends_with(&TYPE_A_CLASS_IN),
        bytes,
    })
}

/// The name that `bytes` ask about, if they are a query.
pub fn queried_name(bytes: &[u8]) -> Option<Name> {
    question(bytes)?.name
}

fn reply(header: &[u8; HEADER], code: u8, question: &[u8], address: Option<Ipv4Addr>) -> Vec<u8> {
    // An authoritative response, with recursion available and the query's own wish for it.
    let mut out = vec![header[0], header[1], 0x84 | header[2] & 1, 0x80 | code];
    let (questions, answers) = (u8::from(!question.is_empty()), u8::from(address.is_some()));
    out.extend([0, questions, 0, answers, 0, 0, 0, 0]);
    out.extend(question);
    if let Some(address) = address {
        out.extend([0xc0, HEADER as u8]);
        out.extend(TYPE_A_CLASS_IN);
        out.extend(TTL_SECONDS.to_be_bytes());
        out.extend(4u16.to_be_bytes());
        out.extend(address.octets());
    }
    out
}

pub fn answer(gateway: &Gateway, query: &[u8]) -> Option<Vec<u8>> {
    let is_query = |header: &&[u8; HEADER]| header[2] & 0x80 == 0;
    let header = query.first_chunk().filter(is_query)?;
    let Some(question) = question(query) else {
        return Some(reply(header, FORMAT_ERROR, &[], None));
    };
    // An address for an unlisted name lets the program connect, which is when the user is asked.
    match question.name.map(Host::Name) {
        Some(ref host @ Host::Name(ref name))
            if gateway.rules.lists(host) || gateway.ask.is_some() =>
        {
            let address = question.wants_ipv4.then(|| gateway.names.address_of(name));
            Some(reply(header, NO_ERROR, question.bytes, address))
        }
        host => {
            gateway.log.unlisted_lookup(host.as_ref());
            Some(reply(header, NO_SUCH_NAME, question.bytes, None))
        }
    }
}

pub async fn serve_udp(gateway: Arc<Gateway>, socket: UdpSocket) {
    let mut query = [0; MAX_QUERY];
    loop {
        let Ok((length, peer)) = socket.recv_from(&mut query).await else {
            tokio::time::sleep(crate::limits::PAUSE).await;
            continue;
        };
        if let Some(reply) = answer(&gateway, &query[..length]) {
            // A resolver that hears nothing asks again.
            let _ = socket.send_to(&reply, peer).await;
        }
    }
}

pub async fn serve_tcp(gateway: Arc<Gateway>, mut client: TcpStream) -> io::Result<()> {
    loop {
        let exchange = async {
            let length = usize::from(client.read_u16().await?);
            if length > MAX_QUERY {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let mut query = vec![0; length];
            client.read_exact(&mut query).await?;
            let reply = answer(&gateway, &query).ok_or(io::ErrorKind::InvalidData)?;
            let framed = [&(reply.len() as u16).to_be_bytes(), reply.as_slice()].concat();
            client.write_all(&framed).await
        };
        within(STEP_TIMEOUT, exchange).await?;
    }
}
