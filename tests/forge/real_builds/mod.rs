//! What real projects do in their builds, and what must then hold for those who use and ship the result.

mod fetch_content;
