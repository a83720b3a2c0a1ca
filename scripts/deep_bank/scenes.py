"""Random micrographs with their true masks, from which the built-in deep bank learns.

Scenes come in pairs that share their settings but for a little, as two images of one experiment
do. Each has tissue, a wide sheet, fibres and two populations of objects, any of which may be
absent. Lengths are in pixels, and arrays are (scenes, y, x).
"""

import itertools
import math
from typing import NamedTuple

import torch

SIDE = 224
_GRID = 64  # seeds repeat after this many cells


class Objects(NamedTuple):
    """`depth` is the distance inside the nearest object, and `own` that object's random numbers."""

    depth: torch.Tensor
    radius: torch.Tensor
    own: torch.Tensor


def blur(planes, sigma):
    fy, fx = torch.fft.fftfreq(SIDE)[:, None], torch.fft.rfftfreq(SIDE)
    bell = torch.exp(-2 * math.pi**2 * sigma**2 * (fy**2 + fx**2))
    return torch.fft.irfft2(torch.fft.rfft2(planes) * bell)


def standard(planes):
    centred = planes - planes.mean((1, 2), keepdim=True)
    return centred / (centred.std((1, 2), keepdim=True) + 1e-9)


class Scenes:
    def __init__(self, pairs):
        self.pairs, self.count = pairs, 2 * pairs
        self.y, self.x = torch.meshgrid(*[torch.arange(SIDE).float()] * 2, indexing="ij")
        self.glowing = self.chance(0.35)
        """Where the scene is fluorescent: bright things on a dark ground."""

    def uniform(self, low, high, drift=0.06):
        """Draw a setting for each pair. Its two scenes differ by `drift` of the range."""
        shared = torch.rand(self.pairs, 1, 1).repeat_interleave(2, 0)
        return low + (high - low) * (shared + drift * torch.randn(self.count, 1, 1)).clamp(0, 1)

    def logarithmic(self, low, high, drift=0.04):
        return self.uniform(math.log(low), math.log(high), drift).exp()

    def chance(self, probability):
        return self.uniform(0, 1, 0) < probability

    def sign(self):
        return 2.0 * self.chance(0.5) - 1

    def field(self, sigma):
        return standard(blur(torch.randn(self.count, SIDE, SIDE), sigma))

    def texture(self):
        """Return clouds, grains, spots, stripes or a mesh, with a deviation of 1."""
        fy, fx = torch.fft.fftfreq(SIDE)[:, None], torch.fft.rfftfreq(SIDE)
        frequency = torch.hypot(fy, fx) + 1e-4
        octaves = (frequency * self.logarithmic(3, 28)).log2() / self.logarithmic(0.25, 2)
        turn = torch.atan2(fy, fx) - math.pi * torch.rand(self.count, 1, 1)
        aligned = self.chance(0.25) * self.uniform(1, 10) * turn.sin() ** 2
        spectrum = torch.fft.rfft2(torch.randn(self.count, SIDE, SIDE))
        waves = standard(torch.fft.irfft2(spectrum * torch.exp(-(octaves**2) / 2 - aligned)))
        bent = waves.flatten(1).gather(1, self._wobbled()).view_as(waves)
        waves = torch.where(self.chance(0.5), blur(bent, 0.5), waves)
        form, cut = self.uniform(0, 1, 0), self.uniform(0.3, 2.2)
        shaped = torch.where(form < 0.55, (waves - cut).relu(), (3 * waves).tanh())
        shaped = torch.where(form > 0.8, blur(torch.exp(-8 * waves**2), 0.5), shaped)
        return self.sign() * standard(torch.where(form < 0.3, waves, shaped))

    def _wobbled(self):
        y, x = ((axis + 7 * self.field(16.0)).round().long() % SIDE for axis in (self.y, self.x))
        return (y * SIDE + x).flatten(1)

    def objects(self, width, pitch, present, ragged):
        """Scatter warped ellipses and stars on a jittered grid. Those that meet share a seam."""
        smooth, rough = width * self.uniform(0.02, 0.17), width * ragged * self.uniform(0, 0.07)
        y, x = (
            axis + smooth * self.field(0.55 * width) + rough * self.field(0.16 * width)
            for axis in (self.y, self.x)
        )
        y, x = (axis / pitch + _GRID * torch.rand(self.count, 1, 1) for axis in (y, x))
        seeds = torch.rand(10, self.count, _GRID**2)
        spread, stretch = self.uniform(0.1, 0.9), self.uniform(0, 1) ** 2 * 1.1 + 0.15
        arms = ragged * self.chance(0.5) * self.uniform(0.2, 0.8)
        first = torch.full_like(y, 9.0)
        second, winner, size = first.clone(), torch.zeros_like(y).long(), torch.ones_like(y)
        for down, right in itertools.product((-1, 0, 1), repeat=2):
            row, column = y.floor() + down, x.floor() + right
            index = (row.long() % _GRID * _GRID + column.long() % _GRID).flatten(1)
            own = seeds[:6].gather(2, index.expand(6, -1, -1)).view(6, *y.shape)
            dy, dx = y - row - 0.1 - 0.8 * own[0], x - column - 0.1 - 0.8 * own[1]
            angle, long = torch.atan2(dy, dx) - 2 * math.pi * own[2], (stretch * own[3]).exp()
            radius = width / 2 * (spread * (own[4] - 0.5)).exp()
            points = (angle * (3 + (30 * own[3]).floor() % 3) / 2).sin().abs()
            outline = radius * (1 + arms * (1.5 * (1 - points) ** 2 - 0.4))
            reach = torch.hypot(angle.cos() / long, angle.sin() * long.sqrt())
            distance = torch.hypot(dy, dx) * pitch * reach / outline
            # Beyond the neighbouring cells, an object would be cut off along the grid.
            distance = torch.maximum(distance, torch.hypot(dy, dx) / 1.1)
            distance = torch.where(own[5] < present, distance, 9.0)
            nearer = distance < first
            second = torch.where(nearer, first, torch.minimum(second, distance))
            first, size = torch.minimum(first, distance), torch.where(nearer, radius, size)
            winner = torch.where(nearer, index.view_as(winner), winner)
        own = seeds[6:].gather(2, winner.flatten(1).expand(4, -1, -1)).view(4, *y.shape)
        depth = size * torch.minimum(1 - first, (second - first) / 2 + 9 * (first > 1))
        return Objects(depth, size, own)

    def look(self, objects):
        """Return the brightness of one kind of object: its level, texture, dome and core."""
        inward = (objects.depth / objects.radius).clamp(0, 1)
        varied = (
            self.uniform(0, 1) ** 2 * (2 * objects.own[1] - 1) * (0.7 + 0.7 * self.glowing)
        ).exp()
        level = self.uniform(-1, 1) * torch.where(self.chance(0.25), 0.2, 1.0)
        level = torch.where(self.glowing, self.uniform(0.2, 1), level)
        grain = self.logarithmic(0.03, 0.45) * self.texture() * (0.5 + objects.own[2])
        grain += self.logarithmic(0.01, 0.25) * self.texture()
        dome = self.chance(0.4) * self.uniform(-0.6, 0.6) * (inward.sqrt() - 0.6)
        core = torch.sigmoid(12 * (inward + 0.12 * self.field(4.0) - self.uniform(0.3, 0.8)))
        detail = grain + dome + self.chance(0.25) * self.uniform(-0.8, 0.8) * core
        return varied * (level + detail * torch.where(self.glowing, 0.8 * level, 1.0))

    def rim(self, objects, probability):
        """Return a line along the objects' edges, which fades in places."""
        thickness = self.logarithmic(0.6, 2.4) * (0.25 * self.field(7.0)).exp()
        strength = self.chance(probability) * self.uniform(0.25, 1.3)
        strength = strength * torch.where(self.glowing, 1.0, self.sign())
        fading = (1 + self.uniform(0, 0.6) * self.field(6.0)).clamp(0.1, 1.6)
        return strength * fading * torch.exp(-((objects.depth / thickness) ** 2) / 2), thickness

    def population(self, picture, width, shown):
        """Lay two kinds of object over a picture. Returns it, their mask, and the first kind's."""
        pitch, present = width * self.logarithmic(0.9, 2.6), self.uniform(0.2, 1, 0.15) * shown
        objects = self.objects(width, pitch, present, self.chance(0.4))
        first = objects.own[0] < torch.where(self.chance(0.5), 1.0, self.uniform(0.25, 0.7))
        inside = torch.where(first, self.look(objects), self.look(objects))
        # Objects that touch make one mask, with or without a visible seam.
        mask = blur(1.0 * (objects.depth > 0), 0.6) > 0.5
        cover = blur(1.0 * mask, self.logarithmic(0.3, 1.6))
        through = torch.where(self.chance(0.3), self.uniform(0, 1), 0.0)
        picture = picture * (1 - cover * (1 - through)) + cover * inside
        picture += self.rim(objects, 0.5 - 0.3 * self.glowing)[0] * (objects.depth > -6)
        # Phase contrast puts a halo of the opposite sign around whatever is thick.
        thick = cover * (1 + 0.4 * self.field(width / 4)).clamp(min=0.1) * (0.3 + objects.own[3])
        halo = blur(thick, self.logarithmic(1.5, 6)) - thick
        picture += halo * (self.chance(0.3) & ~self.glowing) * self.uniform(0.7, 3) * self.sign()
        return picture, mask, mask & first

    def tissue(self, width):
        """Return confluent cells of two kinds, their membranes' mask, and the first kind's."""
        shown = self.chance(0.5 - 0.3 * self.glowing)
        cells = self.objects(width * self.uniform(1.3, 2.6), width, 1.0, self.chance(0.3))
        first = cells.own[0] < self.uniform(0.15, 0.5)
        inside = torch.where(first, self.look(cells), self.uniform(0.2, 1) * self.look(cells))
        line, thickness = self.rim(cells, 0.85)
        picture = self.uniform(0.15, 0.8) * blur(inside, 0.6) + line
        membranes = (cells.depth.abs() < 1.2 * thickness) & (line.abs().amax((1, 2), True) > 0)
        return shown * picture, shown & membranes, shown & first

    def sheet(self, picture):
        """Lay a wide area over a picture. It may fill a pair's second scene, or be absent there."""
        second = torch.arange(self.count).view(-1, 1, 1) % 2
        extreme = second * self.chance(0.5) * (9 - 18.0 * self.chance(0.3))
        waves = self.field(self.logarithmic(8, 36)) + self.uniform(0, 0.2) * self.field(3.0)
        mask = (waves + self.uniform(-1, 0.8, 0.2) + extreme > 0) & self.chance(0.22)
        middling = torch.full_like(picture, 0.5)
        inside = self.look(Objects(middling, 2 * middling, middling.expand(4, -1, -1, -1)))
        return torch.lerp(picture, inside, blur(1.0 * mask, self.logarithmic(0.3, 2))), mask

    def fibres(self):
        """Return curved lines of varying width and contrast, and their mask."""
        picture, mask, shown = 0, False, self.chance(0.4)
        sign, bend = torch.where(self.glowing, 1.0, self.sign()), self.logarithmic(8, 30)
        usual = self.logarithmic(0.6, 2.2)
        for size in (1.5, 0.9, 0.6):
            waves = self.field(bend) + 0.02 * self.field(3.0)
            distance = waves.abs() / (torch.hypot(*torch.gradient(waves, dim=(1, 2))) + 1e-4)
            radius = (usual * size * (0.25 * self.field(14.0)).exp()).clamp(min=0.55)
            going = self.field(22.0) + self.uniform(-0.7, 0.7)
            beads = (self.uniform(0, 0.5) * self.field(2.5)).exp()
            profile = torch.exp(-0.7 * (distance / radius) ** 2) * torch.sigmoid(8 * going)
            picture = torch.maximum(picture + 0 * profile, size * beads * profile)
            mask = mask | (distance < radius + 0.15) & (going > 0)
        return shown * sign * self.uniform(0.25, 1.1) * picture, shown & mask

    def imaged(self, picture):
        """Add what a microscope does: relief, haze, blur, uneven light and noise."""
        angle = self.uniform(0, 2 * math.pi, 0)
        dy, dx = torch.gradient(blur(picture, 0.8), dim=(1, 2))
        relief = 3 * (angle.cos() * dx + angle.sin() * dy) + self.uniform(0, 0.5) * picture
        picture = torch.where(self.chance(0.06) & ~self.glowing, relief, picture)
        haze = self.chance(0.5) * self.uniform(0, 0.8) * blur(picture, self.logarithmic(3, 14))
        ghosts = (self.field(self.logarithmic(4, 14)) - 1).relu() * self.chance(0.3)
        picture = blur(
            picture + haze + ghosts * self.uniform(0, 0.3), self.logarithmic(0.3, 1.5, 0.1)
        )
        picture = picture * (self.uniform(0, 0.35) * self.field(45.0)).exp()
        picture += self.uniform(0, 1) ** 2 * 0.3 * self.field(40.0)
        photons = torch.where(self.glowing, (0.15 + picture.relu()).sqrt(), 1.0)
        noise = self.field(self.uniform(0, 1) ** 2) * self.logarithmic(0.008, 0.3, 0.1)
        picture += photons * noise
        floor = torch.where(self.glowing & self.chance(0.25), self.uniform(-0.05, 0.1), -9.0)
        return picture.clamp(floor, torch.where(self.chance(0.2), self.uniform(0.7, 1.5), 9.0))

    def draw(self):
        """Return the pictures, (scenes, tasks, y, x) masks, and the width of what each marks."""
        cells, large, small = (self.logarithmic(*ends) for ends in ((14, 64), (11, 60), (4, 24)))
        picture, membranes, some_cells = self.tissue(cells)
        ground = self.logarithmic(0.02, 0.35) * self.texture() * self.chance(0.6)
        picture, sheet = self.sheet(picture + ground * torch.where(self.glowing, 0.25, 1.0))
        strands, fibres = self.fibres()
        # Some second scenes are negative controls.
        treated = ~self.chance(0.08) | (torch.arange(self.count).view(-1, 1, 1) % 2 == 0)
        picture, specks, _ = self.population(picture + strands, small, self.chance(0.35) * 0.7)
        picture, objects, some_objects = self.population(
            picture, large, self.chance(0.72) & treated
        )
        free = ~objects & ~specks
        masks = [objects, some_objects, specks & ~objects, fibres & free]
        masks += [membranes & free & ~sheet, some_cells & free & ~sheet, sheet & free]
        thin, wide = torch.full_like(small, 3), torch.full_like(small, 40)
        widths = torch.stack([large, large, small, thin, thin, cells, wide], 1)
        return self.imaged(picture), torch.stack(masks, 1), widths
