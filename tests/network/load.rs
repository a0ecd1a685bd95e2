//! Many connections through the real loader.

use crate::*;
use harness::*;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{Backlog, listen};
use std::io::Write;
use std::net::{TcpListener, TcpStream};

const WAVES: usize = 100;
const CLIENT: &str = "
import os, socket, sys
proxy = '127.0.0.1', int(os.environ['HTTP_PROXY'].split(':')[2])
def start():
    link = socket.socket()
    link.connect(proxy)
    link.sendall(f'CONNECT api.test:{sys.argv[1]} HTTP/1.1\\r\\n\\r\\n'.encode())
    return link
def establish(link):
    assert link.recv(99).startswith(b'HTTP/1.1 200')
    return link
def finish(link):
    link.sendall(b'+')
    assert link.recv(1) == b'+'
    link.close()
";

#[test]
fn a_thousand_open_connections_and_a_burst_of_ten_thousand_fit_in_bounded_memory() {
    check(NETWORK, |world| {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
        let port = web::echo("127.0.0.1");
        let script = format!(
            "{CLIENT}
finish(establish(start()))
input('warm\\n')
held = [establish(start()) for _ in range(1000)]
for _ in range({WAVES}):
    for link in [start() for _ in range(10_000 // {WAVES})]: finish(establish(link))
    print('wave')
for link in held: finish(link)
input('done\\n')"
        );
        let run = world.require("python3").under(&allowing(port));
        let run = run.args(&["python3", "-uc", &script, &port.to_string()]);
        for (run, _) in in_both_columns(run) {
            let mut run = run.spawn();
            let [before, after] = [(0, "warm"), (WAVES, "done")].map(|(waves, stage)| {
                (0..waves).for_each(|_| run.expect("wave"));
                run.expect(stage);
                let status =
                    std::fs::read_to_string(format!("/proc/{}/status", run.pid())).unwrap();
                let peak = status
                    .split_whitespace()
                    .skip_while(|word| *word != "VmHWM:")
                    .nth(1);
                run.send("");
                peak.unwrap().parse::<u64>().unwrap()
            });
            run.finish().assert_status(0).assert_silent();
            println!("peak resident: {before} KiB, then {after} KiB");
            assert!(after < before + 8 * 1024);
        }
    });
}

#[test]
fn connections_wait_when_descriptors_run_short() {
    check(NETWORK, |world| {
        let port = web::echo("127.0.0.1");
        // The gateway would need two descriptors for each of these.
        let script =
            format!("{CLIENT}\nfor link in [start() for _ in range(90)]: finish(establish(link))");
        let loader = ["sandbox-load", "--policy", &world.policy(&allowing(port))];
        let run = world.require("python3").direct();
        let run = run.args(&["sh", "-c", "ulimit -n 100 && exec \"$@\"", "sh"]);
        let run = run
            .args(&loader)
            .args(&["python3", "-c", &script, &port.to_string()]);
        for (run, _) in in_both_columns(run) {
            run.output().assert_status(0).assert_silent();
        }
    });
}

#[test]
fn a_connection_that_has_to_wait_holds_up_no_other() {
    check(NETWORK, |world| {
        let quick = web::echo("127.0.0.1");
        let slow = TcpListener::bind("127.0.0.1:0").unwrap();
        let at = slow.local_addr().unwrap();
        listen(&slow, Backlog::new(0).unwrap()).unwrap();
        let script = format!(
            "import socket, threading, time
slow = socket.socket()
waiting = threading.Thread(target=slow.connect, args=[('127.0.0.1', {})])
waiting.start()
while not slow.getsockname()[1]: time.sleep(0.001)
socket.create_connection(('127.0.0.1', {quick}))
print('passed')
waiting.join()
print(slow.recv(9).decode())",
            at.port()
        );
        let policy = format!("net.allow = ['{at}', '127.0.0.1:{quick}']");
        let run = world.require("python3").under(&policy);
        for (run, _) in in_both_columns(run.args(&["python3", "-uc", &script])) {
            let _fills_the_queue = TcpStream::connect(at).unwrap();
            let mut run = run.spawn();
            run.expect("passed");
            slow.accept().unwrap();
            slow.accept().unwrap().0.write_all(b"late").unwrap();
            run.finish().assert_stdout("late").assert_silent();
        }
    });
}
