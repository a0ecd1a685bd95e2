//! Large transfers.
mod common;
use common::*;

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
