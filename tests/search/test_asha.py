"""In these simulations a trial's γ is its score."""

from tests.support.simulation import Simulation


def halving(folder, space, curve=lambda settings, _: settings["gamma"], **options):
    return Simulation(folder, space, curve, early_stopping="asha", **options)


def test_rungs_survive_a_kill(tmp_path):
    space = {"gamma": [70, 80, 10]}
    killed = halving(tmp_path, space)
    killed.run(slots=2, until=lambda: killed.steps_trained == 4)
    assert killed.statuses() == ["running", "running"]
    resumed = halving(tmp_path, space).run(slots=3)
    assert (resumed.trials[2].status, resumed.trials[2].progress) == ("stopped", 0.25)


def test_a_rung_holds_only_scores_from_its_own_budget(tmp_path):
    """The first trial resumes at its second evaluation, whose 90 must not raise the first rung's bar."""

    def curve(settings, step):
        return settings["gamma"] if step == 2 else 90

    killed = halving(tmp_path, {"gamma": [20, 30]}, curve)
    killed.run(until=lambda: killed.steps_trained == 2)
    assert halving(tmp_path, {"gamma": [20, 30]}, curve).run().statuses() == ["completed", "completed"]


def test_a_curriculum_meets_only_its_own_kind_until_its_pacing_ends(tmp_path):
    def curve(settings, _):
        return 80 if settings["sampling"] == "uniform" else settings["gamma"]

    space = {"sampling": ["uniform", {"value": "curriculum", "gamma": [20, 10], "pace": 0.25}]}
    done = halving(tmp_path, space, curve).run()
    assert [(trial.status, trial.progress) for trial in done.trials] == [
        ("completed", 1),
        ("stopped", 0.5),
        ("stopped", 0.25),
    ]


def test_trials_that_share_a_state_enter_a_rung_once_and_stop_or_go_on_together(tmp_path):
    """55 passes the median of 90 and 10. It would not if the three that share 90 each counted."""
    space = {
        "gamma": [{"value": 90, "rl": ["none", "top_down", "bottom_up"]}, 10, {"value": 55, "rl": ["none", "top_down"]}]
    }
    space["gamma"].append({"value": 5, "rl": ["none", "top_down"]})
    done = halving(tmp_path, space, grace=2).run()
    assert done.statuses() == ["completed"] * 3 + ["stopped"] + ["completed"] * 2 + ["stopped"] * 2
    assert done.trials[-1].trained_steps == 0


def test_the_seeds_of_a_configuration_stop_or_go_on_together(tmp_path):
    done = halving(tmp_path, {"gamma": [50, 60, 5], "seed": [0, 1]}, lambda s, _: s["gamma"] - 40 * s["seed"]).run()
    assert done.statuses() == ["completed"] * 4 + ["stopped"] * 2


def test_no_trial_stops_while_the_rung_is_no_better_than_always_abstaining(tmp_path):
    def curve(settings, step):
        return {"f1": 50 + settings["gamma"] * (step - 1.9), "count/answerable/no": 50}

    done = halving(tmp_path, {"gamma": [9, 1]}, curve).run()
    assert (done.trials[1].status, done.trials[1].progress) == ("stopped", 0.5)
