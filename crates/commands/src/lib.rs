//! Every command's declaration and handler.
