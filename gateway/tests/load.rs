//! Many connections, large transfers and bad input.
mod common;
use common::*;

#[test]
fn a_thousand_open_connections_and_a_burst_of_ten_thousand_succeed() {
    let port = echo();
    let proxy = proxy(&[format!("a.test:{port}")]);
    let _bad = [&b""[..], b"CONNECT a", b"\xff\0", &[b'A'; 70_000]].map(|bytes| send(proxy, bytes));
    let open: Vec<_> = (0..1000).map(|_| tunnel(proxy, "a.test", port)).collect();
    for stream in (0..10_000)
        .map(|_| tunnel(proxy, "a.test", port))
        .chain(open)
    {
        assert_eq!(finish(stream, b"hi"), b"hi");
    }
}

#[test]
fn bulk_data_arrives_intact_after_a_half_close() {
    let (port, data) = (
        echo(),
        (0..1u32 << 22)
            .flat_map(u32::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    assert!(
        finish(
            tunnel(proxy(&[format!("a.test:{port}")]), "a.test", port),
            &data
        ) == data
    );
}
