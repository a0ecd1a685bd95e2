//! Plans a policy for this host, then enforces it.
