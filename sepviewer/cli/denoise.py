"""Remove the noise from images, into a folder of calibrated results."""

import argparse
import dataclasses
from pathlib import Path

import sepviewer as sv
from sepviewer.cli import batch_options, common
from sepviewer.data.errors import SepviewerError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    batch_options.add_arguments(parser)
    parser.add_argument("--sigma", type=float, help="of even noise; default: estimate the noise")
    parser.add_argument("--strength", type=float, help="times the noise; default: 1")
    parser.add_argument("--method", help="grouped (default), or ksvd as in the thesis")
    parser.add_argument("--dimensions", type=int, help="2 for patches slice by slice, or 3")
    parser.add_argument(
        "--dictionary", type=Path, metavar="BANK", help="default: learn one from each image"
    )
    parser.add_argument(
        "--adapt", action="store_true", default=None, help="train it further on each image"
    )
    parser.add_argument("--rank", type=int, help="use the dictionary's separable approximation")
    parser.add_argument("--sparsity", type=float, help="of that approximation, from 0 to 1")
    parser.add_argument("--seed", type=int)
    parser.add_argument(
        "--like", type=Path, metavar="PROJECT", help="take the settings of its Denoise step"
    )
    parser.add_argument("--dtype", help="float32; default: the image's own")
    parser.add_argument(
        "--save-dictionary", type=Path, metavar="BANK", help="of the first image and channel"
    )
    parser.add_argument(
        "--reference", type=Path, metavar="FILE", help="the first image without noise: print PSNR"
    )


def run(options: argparse.Namespace) -> common.Report:
    from sepviewer.batch.paths import image_paths
    from sepviewer.batch.series import BatchSettings
    from sepviewer.denoising.denoiser import Denoiser
    from sepviewer.denoising.preview import psnr_by_rank
    from sepviewer.io.banks.files import WRITTEN
    from sepviewer.io.files import check_suffix
    from sepviewer.io.projects import read_project
    from sepviewer.project import ProjectEdits

    names = (entry.name for entry in dataclasses.fields(sv.Denoise))
    changes = {name: value for name in names if (value := getattr(options, name, None)) is not None}
    if options.dictionary:
        changes["dictionary"] = sv.read_bank(options.dictionary)
    project = options.like and read_project(options.like)
    start = project.denoising if project else sv.Denoise()
    options.edits = project and ProjectEdits.stored(project.images, project.measuring)
    settings, paths = (
        dataclasses.replace(start, **changes),
        image_paths(options.images, options.slices),
    )
    facts, lines = dict[str, object](), []
    if target := options.save_dictionary:
        if settings.dictionary is not None:
            raise SepviewerError("A dictionary is given, so none is learned for --save-dictionary.")
        check_suffix(target, WRITTEN)
        common.check_target(target, options.overwrite, [*paths, options.reference])
    if target or options.reference:
        first = Denoiser(common.open_image(paths[0], options), settings)
        with common.progress_bar("Learning") as progress:
            if options.reference:
                scores = dict(
                    psnr_by_rank(
                        first, common.open_image(options.reference, options), 0, 0, progress
                    )
                )
                facts = {"noisy_psnr": scores.pop(0), "psnr_by_rank": scores}
                lines = [f"Noisy: {facts['noisy_psnr']:.2f} dB"]
                lines += [f"Rank {rank}: {score:.2f} dB" for rank, score in sorted(scores.items())]
            if target:
                sv.write_bank(
                    target, first.channel_model(0, 0).dictionary(options.threads, progress)
                )
                lines.append(f"Saved {target}")
    report = batch_options.run(settings, common.given(options, BatchSettings), options, "Denoising")
    return common.Report({**report.data, **facts}, lines + report.lines, report.errors)
