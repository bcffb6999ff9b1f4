"""Real servers, real Hooklane processes and a real receiver, for tests, fault runs and benchmarks."""
