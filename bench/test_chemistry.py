"""Tanimoto search on Morgan fingerprints of the 15,000 real molecules in RDKit's own data.

Fingerprints are made off the clock. FPSim2 runs its bare search, with a query on each core. RDKit
holds the GIL, so its time is divided by the cores, as if each had a process.
"""

import csv
import functools
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import peers
import pytest

import nearkin

pytest.importorskip("rdkit")
from rdkit import Chem, DataStructs, RDConfig, rdBase
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

K, LEAST_SIMILARITY, N_QUERIES = 10, 0.7, 2000
MORGAN = {"radius": 2, "fpSize": 2048}


@functools.cache
def molecules():
    """Return shuffled molecules and their fingerprints. The first are the queries."""
    data = Path(RDConfig.RDDataDir)
    wehi = (data / "Pains/test_data/wehi_mols.csv").read_text(encoding="utf-8").splitlines()
    nci = (data / "NCI/first_5K.smi").read_text(encoding="utf-8").splitlines()
    smiles = [row[0] for row in csv.reader(wehi)] + [line.split()[0] for line in nci]
    with rdBase.BlockLogs():
        parsed = map(Chem.MolFromSmiles, np.random.default_rng(0).permutation(smiles).tolist())
        valid = [molecule for molecule in parsed if molecule is not None]
    return valid, list(GetMorganGenerator(**MORGAN).GetFingerprints(valid))


@functools.cache
def packed():
    octets = b"".join(map(DataStructs.BitVectToBinaryText, molecules()[1]))
    return np.frombuffer(octets, np.uint8).reshape(-1, MORGAN["fpSize"] // 8)


@functools.cache
def fpsim2_engine():
    FPSim2 = pytest.importorskip("FPSim2")
    from FPSim2.io import create_db_file

    listed = [[molecule, row] for row, molecule in enumerate(molecules()[0][N_QUERIES:])]
    with tempfile.TemporaryDirectory() as folder:
        create_db_file(listed, f"{folder}/fps.h5", "rdkit", "Morgan", dict(MORGAN))
        return FPSim2.FPSim2Engine(f"{folder}/fps.h5")


def ours(k, least):
    """Each contender returns a function that gives the similarities found for each query."""
    Q, X = np.split(packed(), [N_QUERIES])
    index = nearkin.Index(X, "tanimoto", packed=True)
    if k:
        return lambda: 1 - index.query(Q, k)[0]

    def search():
        distances, _, offsets = index.query_radius(Q, 1 - least)
        return [1 - distances[offsets[i] : offsets[i + 1]] for i in range(50)]

    return search


def fpsim2(k, least):
    engine = fpsim2_engine()
    from FPSim2.FPSim2lib import GenericSearch
    from FPSim2.io.chem import get_bounds_range

    queries = [engine.load_query(bits) for bits in molecules()[1][:N_QUERIES]]
    bounds = [
        get_bounds_range(q, least, None, None, engine.popcnt_bins, "tanimoto") for q in queries
    ]
    pool = ThreadPoolExecutor(peers.THREADS)

    def share(rows):
        return [
            GenericSearch(queries[i], engine.fps, least, k, 0, *bounds[i])
            for i in rows
            if bounds[i]
        ]

    shares = np.array_split(np.arange(N_QUERIES), peers.THREADS)
    return lambda: [found["coeff"] for found in next(iter(list(pool.map(share, shares))))[:50]]


def rdkit(k, least):
    fingerprints = molecules()[1]
    queries, references = fingerprints[: N_QUERIES // 20], fingerprints[N_QUERIES:]

    def search_one(query):
        found = np.array(DataStructs.BulkTanimotoSimilarity(query, references))
        return found[np.argpartition(found, -k)[-k:] if k else found >= least]

    return lambda: [search_one(query) for query in queries]


CONTENDERS = {"nearkin": ours, "FPSim2": fpsim2, "RDKit": rdkit}


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize(("k", "least"), [(K, 0.0), (0, LEAST_SIMILARITY)])
def test_tanimoto(race, contender, k, least):
    title = "Morgan fingerprints, " + (f"top {k}" if k else f"at least {least}")
    scale = 20 / peers.THREADS if contender == "RDKit" else 1
    found = race(title, contender, CONTENDERS[contender](k, least), target=4, scale=scale)
    Q, X = np.split(packed(), [N_QUERIES])
    for query, similarities in zip(Q[:50], found[:50], strict=True):
        truth = np.sort(np.bitwise_count(query & X).sum(1) / np.bitwise_count(query | X).sum(1))
        wanted = truth[-k:] if k else truth[truth >= least]
        np.testing.assert_allclose(np.sort(similarities), wanted, atol=1e-6)
