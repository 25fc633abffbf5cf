from benchmarks.scheduling import simulate


def test_disk_use_does_not_grow_with_the_number_of_trials(tmp_path):
    """`python -m benchmarks.scheduling` times the same at full size."""
    simulation = simulate(tmp_path, "random", trials=300, slots=16)
    assert len(simulation.trials) == 300
    assert simulation.most_stored <= 3 * (16 + 8)
