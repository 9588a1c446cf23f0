"""Studies on bags, with files as CLAM and TRIDENT leave them, beside lifelines and scikit-learn."""

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from lifelines.utils import concordance_index
from sklearn.metrics import mean_absolute_error, roc_auc_score

COUNT = 60
BAGS = ["bags", "features", "--labels", "cohort.csv"]


class MeanOfFirst(torch.nn.Module):
    def forward(self, features):
        return features[:, :1].mean(0, keepdim=True)


@pytest.fixture
def cohort(feed):
    """Two slides for each patient. Times and risks have ties."""
    rng = np.random.default_rng(0)

    def of_patients(values):
        return np.repeat(values, 2)

    table = pd.DataFrame(
        {
            "case_id": [f"p{slide // 2}" for slide in range(COUNT)],
            "slide_id": [f"s{slide:02}" for slide in range(COUNT)],
            "label": of_patients(np.where(np.arange(COUNT // 2) % 3, "normal", "tumour")),
            "os_days": of_patients(rng.integers(1, 12, COUNT // 2) * 100),
            "event": of_patients(rng.integers(2, size=COUNT // 2)),
        }
    )
    table.to_csv(feed.folder / "cohort.csv", index=False)
    table["output"] = rng.integers(-6, 6, COUNT) / 2
    (feed.folder / "features").mkdir()
    for slide in table.itertuples():
        torch.save(torch.full((4, 3), slide.output), feed.folder / f"features/{slide.slide_id}.pt")
    torch.jit.script(MeanOfFirst()).save(feed.folder / "m.pt")
    feed.told = ["classes: 0 "]
    return table


def test_the_c_index_is_that_of_lifelines_for_slides_and_patients(feed, cohort):
    survival = [*BAGS, "--targets", "survival", "--label-column", "os_days,event"]
    assert (feed.dump(*survival)["labels"] == cohort[["os_days", "event"]]).all(axis=None)
    patients = cohort.groupby("case_id").mean(numeric_only=True)
    for table, flags in (cohort, []), (patients, ["--by-patient"]), (patients, ["--patient-bags"]):
        report = feed.json("eval", *survival, "--model", "m.pt", *flags)
        assert report["samples"] == len(table)
        assert report["c_index"] == pytest.approx(
            concordance_index(table.os_days, -table.output, table.event)
        )
    feed.refuses("dump", *BAGS, "--targets", "survival", "--label-column", "event,os_days", naming=["event"])


def test_alive_is_no_event_and_folds_and_splits_go_by_patient(feed, cohort):
    cohort.assign(alive=1 - cohort.event).to_csv(feed.folder / "cohort.csv", index=False)
    survival = [*BAGS, "--targets", "survival", "--label-column", "os_days,alive"]
    feed.told = ["1 is taken for a censored sample"]
    assert (feed.dump(*survival)["labels"][:, 1] == cohort.event).all()
    (feed.folder / "splits.csv").write_text("train,val\np0,p2\np1,\n")
    assert feed.dump(*survival, "--splits", "splits.csv")["labels"][:, 0].tolist() == list(
        cohort.os_days[4:6]
    )
    cohort.drop(columns="case_id").to_csv(feed.folder / "cohort.csv", index=False)
    feed.refuses("dump", *BAGS, "--fold", "0/5", naming=["column patient"])


def test_values_and_patients_classes_are_scored_as_by_scikit_learn(feed, cohort):
    report = feed.json("eval", *BAGS, "--targets", "values", "--label-column", "os_days", "--model", "m.pt")
    assert report["mae"] == pytest.approx(mean_absolute_error(cohort.os_days, cohort.output))
    cohort["probability"] = torch.tensor(cohort.output).sigmoid().numpy()
    patients = cohort.groupby("case_id").agg({"probability": "mean", "label": "first"})
    expected = roc_auc_score(patients.label == "tumour", patients.probability.round(6))
    found = feed.json("eval", *BAGS, "--model", "m.pt", "--by-patient")["auroc"]
    assert found == pytest.approx(expected, abs=0.01)


def test_folds_and_clams_split_files_choose_the_slides(feed, cohort):
    for number, name in enumerate(cohort.slide_id):
        torch.save(torch.full((1, 1), float(number)), feed.folder / f"features/{name}.pt")

    def slides(*flags):
        return sorted(feed.dump(*BAGS, *flags)["features"].ravel().astype(int))

    folds = [slides("--fold", f"{fold}/5") for fold in range(5)]
    assert sorted(np.concatenate(folds)) == list(range(COUNT))
    assert sorted(folds[2] + slides("--fold", "2/5", "--train", "--seed", 9)) == list(range(COUNT))
    for fold in map(cohort.iloc.__getitem__, folds):
        assert fold.case_id.nunique() == 6 and (fold.label == "tumour").sum() == 4

    parts = {"train": range(40), "val": range(40, 46), "test": range(46, 58)}
    names = pd.DataFrame({part: pd.Series(cohort.slide_id[rows].values) for part, rows in parts.items()})
    names.to_csv(feed.folder / "splits_0.csv")
    truths = {part: [row in rows for row in range(58)] for part, rows in parts.items()}
    pd.DataFrame(truths, index=cohort.slide_id[:58].values).to_csv(feed.folder / "splits_0_bool.csv")
    for file in "splits_0.csv", "splits_0_bool.csv":
        for flags, part in (["--train"], "train"), ([], "val"), (["--split", "test"], "test"):
            assert slides("--splits", file, *flags) == list(parts[part])


def test_a_file_of_splits_may_part_a_patients_slides_only_on_request(feed, cohort):
    feed.write("splits.csv", ["train,val", "s00,s01", "s02,s04"])
    flags = [*BAGS, "--splits", "splits.csv"]
    feed.refuses("dump", *flags, naming=["splits.csv", '"p0"', "--allow-shared-patients"])
    assert len(feed.dump(*flags, "--allow-shared-patients")["labels"]) == 2


FEATURES = torch.arange(60.0).reshape(10, 6)
SAVED = {
    "plain": FEATURES,
    "half": FEATURES.half(),
    "bfloat": FEATURES.bfloat16(),
    "double": FEATURES.double(),
    "view": FEATURES.t()[1:, 2:7],
    "one": FEATURES[None],
    "parameter": torch.nn.Parameter(FEATURES),
    "dict": {"features": FEATURES, "coords": torch.ones(10, 2, dtype=int)},
}


@pytest.mark.parametrize("name", SAVED)
def test_what_torch_saved_is_read_as_torch_loads_it(feed, name):
    torch.save(SAVED[name], feed.folder / "a.pt")
    expected = FEATURES if name in ("dict", "one") else SAVED[name].detach().float()
    assert feed.dump("bags", "a.pt")["features"].tolist() == expected.tolist()


class WritesAFile:
    def __reduce__(self):
        return open, ("was-run", "w")


def test_a_pickles_code_is_not_run(feed):
    torch.save(WritesAFile(), feed.folder / "a.pt")
    feed.refuses("dump", "bags", "a.pt", naming=["a.pt"])
    assert not (feed.folder / "was-run").exists()


@pytest.mark.parametrize(
    ("name", "features"), [("features", FEATURES), ("feats", FEATURES), ("features", FEATURES[None])]
)
def test_hdf5_files_need_no_coords(feed, name, features):
    with h5py.File(feed.folder / "a.h5", "w") as file:
        file[name] = features.numpy()
    found = feed.dump("bags", "a.h5")
    assert found["features"].tolist() == FEATURES.tolist() and (found["coords"] == -1).all()
