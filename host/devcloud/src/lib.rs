//! A cloud whose machines are local processes.
