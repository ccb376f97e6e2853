//! The stream type: a compressed log and its consumer groups.
