//! What becomes of a connection between attempts, with servers that write their own bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use backoff_http::{Outcome, RetryMiddleware, rules};
use http::Request;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::net::{TcpListener, TcpStream};

use crate::clients::{Client, Stack, Version, plain_reqwest, told};
use crate::{QUICK, in_time, ms, policy};

/// Gives `serve` each connection and its number, from 1. Returns the URL and the count of connections.
async fn listen<F>(
    serve: impl Fn(TcpStream, usize) -> F + Send + 'static,
) -> (String, Arc<AtomicUsize>)
where
    F: Future<Output = std::io::Result<()>> + Send + 'static,
{
    let (listener, count) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<AtomicUsize>::default());
    let (url, counted) =
        (format!("http://{}/", listener.local_addr().unwrap()), Arc::clone(&count));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            tokio::spawn(serve(stream, counted.fetch_add(1, SeqCst) + 1));
        }
    });
    (url, count)
}

#[tokio::test]
async fn a_small_error_body_that_follows_its_head_costs_no_connection() {
    for stack in [Stack::Reqwest(Version::Http1), Stack::Hyper(Version::Http1)] {
        for (length, expected) in [(4, 1), (1 << 20, 3)] {
            let (url, connections) = listen(move |stream, _| async move {
                let mut stream = BufStream::new(stream);
                for _ in 0..3 {
                    while stream.read_line(&mut String::new()).await? > "\r\n".len() {}
                    let head = format!("HTTP/1.1 503 Busy\r\ncontent-length: {length}\r\n\r\n");
                    for part in [&head, "busy"] {
                        stream.write_all(part.as_bytes()).await?;
                        stream.flush().await?;
                        tokio::time::sleep(ms(10)).await;
                    }
                }
                Ok(())
            })
            .await;
            let client = Client::new(stack, policy(r#"fixed(delay = "50ms"), max = 2"#));
            assert_eq!(client.send(Request::get(url), "").await.unwrap().status(), 503);
            assert_eq!(connections.load(SeqCst), expected, "{stack:?}");
        }
    }
}

/// Reads one whole request of HTTP/2, which is stream 1. The first connection then sends GOAWAY with
/// this last stream, and closes. Any other answers 200.
async fn go_away(mut stream: TcpStream, connection: usize, last_stream: u8) -> std::io::Result<()> {
    const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    const OK: [u8; 10] = [0, 0, 1, 1, 5, 0, 0, 0, 1, 0x88];
    stream.read_exact(&mut [0; 24]).await?;
    stream.write_all(&SETTINGS).await?;
    let mut head = [0; 9];
    // Until DATA or HEADERS of stream 1 has the flag END_STREAM.
    while !(head[8] == 1 && head[3] <= 1 && head[4] & 1 == 1) {
        stream.read_exact(&mut head).await?;
        stream
            .read_exact(&mut vec![0; usize::from(u16::from_be_bytes([head[1], head[2]]))])
            .await?;
    }
    let goaway = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, last_stream, 0, 0, 0, 0];
    stream.write_all(if connection == 1 { &goaway } else { &OK }).await?;
    stream.shutdown().await?;
    stream.read_to_end(&mut Vec::new()).await.map(drop)
}

#[tokio::test]
async fn a_post_is_sent_again_only_if_a_goaway_names_it_as_never_begun() {
    let (tower, reqwest) = (Stack::Hyper(Version::Http2), Stack::Reqwest(Version::Http2));
    for (stack, body, last_stream, expected) in [
        (tower, "order", 0, ("200 ", 2)),
        (tower, "", 0, ("200 ", 2)),
        (reqwest, "order", 0, ("200 ", 2)),
        (reqwest, "", 0, ("the server is closing the connection", 1)),
        (tower, "order", 1, ("the connection failed", 1)),
        (reqwest, "order", 1, ("the connection failed", 1)),
    ] {
        let (url, connections) = listen(move |stream, n| go_away(stream, n, last_stream)).await;
        let reply =
            told(Client::new(stack, policy(QUICK)).send(Request::post(url), body).await).await;
        assert_eq!((&*reply, connections.load(SeqCst)), expected, "{stack:?} {body:?}");
    }
}

#[tokio::test]
async fn a_connection_that_takes_too_long_to_make_is_a_timeout_and_was_never_sent() {
    struct Silent;
    impl reqwest::dns::Resolve for Silent {
        fn resolve(&self, _: reqwest::dns::Name) -> reqwest::dns::Resolving {
            Box::pin(std::future::pending())
        }
    }
    let (tell, retries) = std::sync::mpsc::channel();
    let retry = RetryMiddleware::new(policy(QUICK)).on_retry(move |_, _| tell.send(()).unwrap());
    let plain = plain_reqwest(Version::Http1).dns_resolver(Silent).connect_timeout(ms(5));
    let error =
        in_time(retry.client(plain).unwrap().post("http://localhost/").send()).await.unwrap_err();
    let outcome = Outcome::from_error(&error);
    assert!(outcome.is_timeout() && rules::was_never_sent(outcome), "{error:?}");
    assert_eq!(retries.try_iter().count(), 2);
}
