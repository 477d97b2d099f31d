mod problems;
mod report;
mod world;
