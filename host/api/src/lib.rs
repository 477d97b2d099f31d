//! The wire types of the controller's API, and its client.
