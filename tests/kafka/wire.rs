//! Batches that rdkafka cannot write, sent to a site's first partition as a Produce request.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::site::Site;

#[derive(Clone, Copy)]
pub(crate) enum Codec {
    None = 0,
    Zstd = 4,
}

/// Appends one record, which has one header with the value `v`.
pub(crate) async fn append(site: &Site, codec: Codec, value: &[u8], header: &[u8]) {
    // No attributes or deltas, and a null key.
    let record =
        short(&[&[0, 0, 0, 1], &*short(value), &[2], &short(header), &short(b"v")].concat());
    let size = record.len() as u8;
    let records = match codec {
        Codec::None => record,
        // A frame of one raw block.
        Codec::Zstd => {
            let block = (u32::from(size) << 3 | 1).to_le_bytes();
            [&[0x28, 0xb5, 0x2f, 0xfd, 0x20, size], &block[..3], &record].concat()
        }
    };
    let now = (std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64).to_be_bytes();
    let (attributes, no_producer, one) = ([0, codec as u8], [0xff; 14], 1u32.to_be_bytes());
    let checked = [&attributes[..], &[0; 4], &now, &now, &no_producer, &one, &records].concat();
    let batch = sized(&[&[0xff; 4][..], &[2], &crc32c(&checked).to_be_bytes(), &checked].concat());

    let (produce_v7, null, all_acks) = ([0, 0, 0, 7], [0xff; 2], [0xff; 2]);
    let (timeout, topic) = (60_000u32.to_be_bytes(), &sized(site.name.as_bytes())[2..]);
    let head = [&produce_v7[..], &one, &null, &null, &all_acks, &timeout].concat();
    let body = [&one, topic, &one, &[0; 4], &sized(&[&[0; 8], &*batch].concat())].concat();
    let mut stream = TcpStream::connect(&site.brokers).await.unwrap();
    stream.write_all(&sized(&[head, body].concat())).await.unwrap();
    let mut reply = vec![0; stream.read_u32().await.unwrap() as usize];
    stream.read_exact(&mut reply).await.unwrap();
    assert_eq!(reply[16 + topic.len()..][..2], [0, 0], "the broker's error code");
}

/// Behind its length as a zigzag varint of one byte.
fn short(bytes: &[u8]) -> Vec<u8> {
    assert!(bytes.len() < 64);
    [&[bytes.len() as u8 * 2], bytes].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn crc32c(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78);
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}
