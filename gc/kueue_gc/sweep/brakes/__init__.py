"""What holds back deletes that are safe and due: a pause, the breaker, windows, and history that is away."""
