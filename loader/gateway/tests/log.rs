//! The log, and a refusal on the transparent route.
mod common;
use common::*;
use sandbox_events::{Event, Reporter};
use sandbox_gateway::{Config, Gateway, Sockets};

#[test]
fn each_connection_gets_one_line() {
    for (is_listed, verdict) in [(true, "allowed"), (false, "refused")] {
        // Without a namespace an allowed transparent listener dials itself, so that case uses CONNECT.
        let (transparent, port) = listener();
        let target = if is_listed { echo() } else { port };
        let (log, lines) = std::sync::mpsc::channel();
        let reporter = Reporter::new(true, move |event| {
            if let Event::Traffic(traffic) = event {
                log.send(traffic.line()).unwrap();
            }
        });
        let allow = Vec::from_iter(is_listed.then(|| format!("127.0.0.1:{target}")));
        let gateway = Gateway::with_env(
            Config {
                reporter,
                ..config(&allow)
            },
            &|_| None,
        )
        .unwrap();
        let proxy = start(
            gateway,
            Sockets {
                transparent: vec![transparent],
                ..Sockets::default()
            },
        );
        let stream = if is_listed {
            tunnel(proxy, "127.0.0.1", target)
        } else {
            send(port, "")
        };
        let answer = finish(stream, b"GET / HTTP/1.1\r\n\r\n");
        assert_eq!(answer.starts_with(b"HTTP/1.1 403"), !is_listed);
        let line = String::from_iter(lines.try_iter());
        assert_eq!(line.lines().count(), 1);
        assert!(line.contains(&format!(r#""host":"127.0.0.1","port":{target},"#)));
        assert!(line.contains(&format!(r#""verdict":"{verdict}""#)));
    }
}
