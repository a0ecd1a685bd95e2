//! Real clients send a stand-in, and only the verified server sees the value.
mod common;
use common::*;
use sandbox_gateway::{Gateway, Secret, Sockets};
use std::{io::Write, process::Command, sync::Arc};

/// Runs `script` against a server that echoes the request's head, in its body and in a header.
fn run(is_trusted: bool, script: &str) -> String {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["a.test".into()]).unwrap());
    let root = BASE64_STANDARD.encode(if is_trusted { &ours } else { &other }.cert.der());
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(ours.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "ring is the only provider built")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![ours.cert.into()], key).unwrap());
    let port = server(move |stream| {
        let mut stream =
            rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), stream);
        let seen = head(&mut stream);
        let length = format!("Content-Length: {}\r\n", seen.len());
        let length = if seen.contains("?unframed") {
            ""
        } else {
            &length
        };
        let _ = write!(
            stream,
            "HTTP/1.1 200 OK\r\nEcho: dummy\r\n{length}\r\n{seen}"
        );
    });
    let file = format!("{}/roots-{port}.pem", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(
        &file,
        format!("-----BEGIN CERTIFICATE-----\n{root}\n-----END CERTIFICATE-----\n"),
    )
    .unwrap();
    let mut config = config(&[]);
    let (hosts, requests) = (
        vec![format!("a.test:{port}").parse().unwrap()],
        vec!["GET /ok".parse().unwrap()],
    );
    config.secrets.push(Secret {
        name: "KEY".into(),
        value: "dummy".into(),
        hosts,
        requests,
    });
    let gateway = Gateway::with_env(config, &|name| {
        (name == "SSL_CERT_FILE").then(|| file.clone().into())
    })
    .unwrap();
    std::fs::write(&file, gateway.ca_bundle().concat()).unwrap();
    let mut shell = Command::new("sh");
    shell
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap())
        .envs(gateway.stand_ins());
    shell.envs([
        ("SSL_CERT_FILE", &file),
        ("CURL_CA_BUNDLE", &file),
        ("URL", &format!("https://a.test:{port}")),
    ]);
    shell.env(
        "https_proxy",
        format!("http://127.0.0.1:{}", start(gateway, Sockets::default())),
    );
    let output = shell.args(["-c", script]).output().unwrap();
    std::fs::remove_file(file).unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn headers_get_the_value_and_echoes_get_the_stand_in() {
    let out = run(
        true,
        "curl -sSi --path-as-is -u u:$KEY -H X-Key:$KEY $URL/x/../ok $URL/ok",
    );
    for part in [
        "GET /ok ",
        "X-Key: dummy",
        "Basic **********==",
        "Echo: sandbox-stand-in-",
    ] {
        assert!(out.contains(part), "{out}");
    }
}

#[test]
fn a_stand_in_outside_requests_is_refused() {
    assert!(run(true, "curl -sS $URL/no").starts_with("GET /no "));
    for how in [
        "$URL/no",
        "--path-as-is $URL/ok/../no",
        "-X TRACE $URL/ok",
        "-H Host:b.test $URL/ok",
    ] {
        assert!(
            run(true, &format!("curl -sS -u u:$KEY {how}")).contains("is deliberate"),
            "{how}"
        );
    }
}

#[test]
fn an_unverified_server_gets_no_request() {
    let script = "curl -sS -H X-Key:$KEY $URL/ok";
    assert!(run(true, script).contains("dummy"));
    let refusal = run(false, script);
    assert!(refusal.contains("invalid peer certificate"), "{refusal}");
    assert!(refusal.contains("$SSL_CERT_FILE"), "{refusal}");
}

#[test]
fn the_certificates_pass_strict_checking() {
    let script = "python3 -c \"import ssl, urllib.request as u; c = ssl.create_default_context()
c.verify_flags |= ssl.VERIFY_X509_STRICT; print(u.urlopen('$URL/ok', context=c).status)\"";
    assert_eq!(run(true, script), "200\n");
}

#[test]
fn node_accepts_the_constrained_authority() {
    let script = r#"NODE_EXTRA_CA_CERTS=$SSL_CERT_FILE node -e '
const { URL: url, https_proxy, KEY } = process.env;
http.request(https_proxy, { method: "CONNECT", path: url.slice(8) }).on("connect", (_, socket) =>
  https.get(url + "/ok", { socket, agent: false, headers: { key: KEY } }, r => r.pipe(process.stdout))).end()'"#;
    assert!(run(true, script).contains("key: dummy"));
}

#[test]
fn a_response_may_end_with_its_connection() {
    assert!(run(true, "curl -sS $URL/ok?unframed").starts_with("GET /ok?unframed"));
}
