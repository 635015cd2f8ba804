import cv2
import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from slapline.cutting.upright import cut_out
from slapline.fingers import Finger
from slapline.geometry import Box, for_opencv, rotation
from slapline.segmentation.crop import crop_fingers


def paint(image, box, grey):
    cv2.ellipse(image, ((box.cx, box.cy), (box.width - 12, box.height - 12), -box.angle), grey, -1)


def test_an_upright_box_is_copied_exactly_and_padded_with_white():
    image = np.random.default_rng(0).integers(0, 200, (50, 40), dtype=np.uint8)
    (crop,) = crop_fingers(image, [Finger(2, Box(10, 10, 30, 40, 0))])
    assert (crop[10:, 5:] == image[:30, :25]).all()
    assert (crop[:10] == 255).all() and (crop[:, :5] == 255).all()


@given(st.floats(-180, 180), st.floats(120, 240))
@example(90, 126.6)  # The worst found, which leaves 2.4% of the neighbour.
def test_a_crop_keeps_its_own_print_and_not_that_of_a_touching_finger(turn, drop):
    own = Box(600, 600, 270, 430, turn)
    # As near as two such ovals come without overlapping.
    across = 258 * np.sqrt(1 - (drop / 418) ** 2) + 4
    neighbour = Box.at(own.centre + rotation(turn) @ (across, -drop), own.size, turn)
    image = np.full((1200, 1200), 255, np.uint8)
    paint(image, own, 100)
    paint(image, neighbour, 0)
    (alone,) = crop_fingers(image, [Finger(2, own)])
    crop, _ = crop_fingers(image, [Finger(2, own), Finger(3, neighbour)])
    assert (alone < 20).sum() > 300
    assert (crop < 20).sum() < 0.03 * (alone < 20).sum()
    assert (crop == 100).sum() > 0.99 * (alone == 100).sum()


@given(st.floats(-180, 180), st.floats(-60, 260), st.floats(-60, 240), st.floats(1, 150), st.floats(1, 150))
def test_a_box_at_any_angle_is_cut_as_a_warp_would_cut_it(angle, cx, cy, width, height):
    noise = np.random.default_rng(0).normal(128, 400, (180, 200))
    image = np.clip(cv2.GaussianBlur(noise, (0, 0), 3), 0, 255).astype(np.uint8)
    # A soft rim, since the two interpolations ring differently at a hard edge.
    rim = cv2.GaussianBlur(np.pad(np.ones((160, 180)), 10), (0, 0), 3)
    image = np.round(255 - rim * (255 - image)).astype(np.uint8)
    size = round(width), round(height)
    to_image = for_opencv(Box(cx, cy, *size, angle).upright_map())
    warped = cv2.warpAffine(image, to_image, size, flags=cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP, borderValue=255)
    assert np.abs(cut_out(image, Box(cx, cy, width, height, angle)).astype(int) - warped).max() <= 3
