//! The recipes for containers and services.
