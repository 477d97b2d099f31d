//! Runs provider plugins, and signs and sends their requests.
