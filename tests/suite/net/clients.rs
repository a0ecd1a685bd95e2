//! Common clients do not notice where TLS ends: they trust the run's CA and the user's own.

use super::web::{Site, hello};
use super::*;
use harness::*;

const JAVA: &str = r#"public class Get { public static void main(String[] args) throws Exception {
    new java.net.URL(args[0]).openStream().transferTo(System.out); } }"#;

/// With TLS passed through, the site's root is a company's private CA. With a secret, it is the run's too.
fn assert_trusts(program: &str, preset: &str, command: &str) {
    check(SECRETS, |world| {
        let site = Site::https(world.require(program).file("Get.java", JAVA), hello);
        for more in ["", "secrets.API_KEY.hosts = 'HOST'"] {
            let run = toward(
                world,
                &site,
                &format!("extends = ['{preset}']\nfs.read = '.'\n{more}"),
            );
            run.sh(command).output().assert_stdout("hello");
        }
    });
}

#[test]
fn curl() {
    assert_trusts("curl", "workspace", "curl -sS $URL");
}

#[test]
fn wget() {
    assert_trusts("wget", "workspace", "wget -nv -O - $URL");
}

#[test]
fn wget_toward_an_address() {
    check(SECRETS, |world| {
        let site = Site::https(world.require("wget"), hello);
        let at = site.at("127.0.0.1");
        let run = toward(world, &site, &format!("secrets.API_KEY.hosts = '{at}'"));
        run.sh(&format!("wget -nv -O - https://{at}"))
            .output()
            .assert_stdout("hello");
    });
}

#[test]
fn npm_with_a_cafile_of_its_own() {
    let script = "grep -m1 -B99 END /etc/ssl/certs/ca-certificates.crt >~/.other.pem; echo cafile=$HOME/.other.pem >~/.npmrc
        npm ping --silent --fetch-retries=0 --registry $URL; echo hello";
    assert_trusts("npm", "node", script);
}

#[test]
fn python() {
    let script =
        "import os, urllib.request as r; print(r.urlopen(os.environ['URL']).read().decode())";
    assert_trusts("python3", "python", &format!("python3 -c \"{script}\""));
}

#[test]
fn java() {
    assert_trusts("javac", "java", "java Get.java $URL");
}

/// Node has a client and a server of HTTP/2. The server answers as gRPC does: a stream, then trailers.
const HTTP2: &str = r#"
const http2 = require("http2"), { env, argv } = process;
if (argv[2] == "serve") {
  const pem = require("fs").readFileSync("../server.pem");
  const server = http2.createSecureServer({ key: pem, cert: pem }).on("stream", (stream, headers) => {
    stream.respond({ "content-type": "application/grpc", known: headers.authorization == `Bearer ${env.API_KEY}` }, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": headers.te == "trailers" ? 0 : 3 }));
    stream.pipe(stream);
  });
  server.listen(0, "127.0.0.1", () => console.log(server.address().port));
} else {
  const proxy = new URL(env.HTTPS_PROXY), path = new URL(env.URL).host;
  require("http").request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path, agent: new (require("http").Agent)() }).end().on("connect", (_, socket) => {
    const session = http2.connect(env.URL, { socket });
    const stream = session.request({ ":method": "POST", ":path": argv[2], te: "trailers", authorization: `Bearer ${argv[3]}` });
    stream.on("response", (headers) => console.log(headers[":status"], headers.known));
    // The second message goes only once the first is back.
    stream.write("first");
    stream.once("data", (first) => stream.writable && stream.end(`${first} again`));
    stream.on("trailers", (trailers) => console.log("status", trailers["grpc-status"]));
    stream.resume().on("end", () => process.exit());
  });
}"#;

#[test]
fn http2_streams_both_ways_with_trailers_and_each_stream_is_judged() {
    check(SECRETS, |world| {
        let script = "cd ~; openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=a -keyout key -out root \
            -addext subjectAltName=DNS:api.test -addext basicConstraints=CA:FALSE; cat key root >server.pem";
        world
            .require("node")
            .require("openssl")
            .file("h2.js", HTTP2)
            .direct()
            .sh(script)
            .output()
            .assert_status(0);
        let mut server = world.direct().words("node h2.js serve").spawn();
        let at = format!("api.test:{}", server.line());
        let policy = format!(
            "{}extends = 'node'\nfs.read = '.'\nenv.set.URL = 'https://{at}'\n",
            allowing(&[&at])
        );
        let limited = format!(
            "{policy}secrets.API_KEY.hosts = '{at}'\nnet.requests.'{at}' = 'POST /own.Service/*'"
        );
        let call = |policy: &str, args: &str| {
            let run = world
                .under(policy)
                .env("SSL_CERT_FILE", &world.absolute("~/root"));
            run.sh(&format!("node h2.js {args}")).output()
        };
        call(&limited, "/own.Service/Call $API_KEY").assert_stdout("200 true\nstatus 0");
        for refused in ["/other.Service/Call $API_KEY", "/own.Service/Call theirs"] {
            call(&limited, refused).assert_stdout("403 undefined");
            call(&policy, refused).assert_stdout("200 false\nstatus 0");
        }
    });
}

#[test]
fn a_run_reaches_its_own_server_by_each_name_of_loopback() {
    check(LOCAL, |world| {
        let script = r#"import http.server as h, socket, subprocess, threading
for family, address, names in (socket.AF_INET, "0.0.0.0", "127.0.0.1 0.0.0.0 localhost"), (socket.AF_INET6, "::1", "[::1]"):
    server = type("S", (h.HTTPServer,), {"address_family": family})((address, 0), h.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in names.split():
        subprocess.run(["curl", "-sSfg", f"http://{name}:{server.server_port}/page"], check=True)"#;
        if std::net::TcpListener::bind("[::1]:0").is_err() {
            cannot_run("this host has no IPv6 loopback");
        }
        world.require("python3").require("curl").file("page", "a");
        let run = world.under(&format!(
            "extends = 'python'\nfs.read = '.'\nnet.local = true\n{}",
            allowing(&["api.test"])
        ));
        run.args(&["python3", "-c", script])
            .output()
            .assert_stdout("aaaa");
    });
}
