"""The page in a real browser, fed by a real tap."""

import base64
import functools
import itertools
import re
import select
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import cv2
import numpy as np
import pytest
from selenium.webdriver.support.wait import WebDriverWait

from edge_avloc import Localizer
from edge_avloc.capture.recording import Recording
from edge_avloc.commands import record
from edge_avloc.demo import Scene
from edge_avloc.messages import WINDOW_S, Bearing, Control, HeadPose
from edge_avloc.rig.settings import Endpoints, History
from edge_avloc.service.publisher import Publisher
from edge_avloc.service.tapped import Tapped
from edge_avloc.viewer.drawing import NOBODY, PILL_RADIUS, colour_of
from tests.viewer.conftest import set_screen, viewing, write_rig
from tests.viewer.heads import KINDS, changed, service

PATIENCE_S = 30
MARKUP = 'Microphone <img src="x" onerror="document.title=1"> & <b>Büro</b> is silent.'
PANELS = {
    "stereo": ["First camera", "Second camera", "From above", "Time differences"],
    "single": ["Camera", "From above", "Time differences"],
    "depth": ["Camera", "Depth", "From above", "Time differences"],
    "rotated": ["Camera", "From above", "Time differences"],
    "one microphone": ["First camera", "Second camera", "From above"],
    "sound only": ["From above", "Time differences"],
    "camera only": ["First camera", "Second camera", "From above"],
    "webcam": ["Camera", "From above"],
}


@pytest.fixture
def page(browser, viewer):
    browser.get(viewer.url)
    return browser


def until(condition):
    return WebDriverWait(None, PATIENCE_S, 0.1).until(lambda _: condition())


def each(page, selector, expression):
    return page.execute_script(f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector)


def texts(page, selector):
    return each(page, selector, "e.textContent")


def boxes(page, selector):
    return each(page, selector, "e.getBoundingClientRect().toJSON()")


def is_live(page):
    return texts(page, "#status") == ["Live"]


def alerts(page):
    return " ".join(texts(page, "[role=alert] p"))


def picture(page, name):
    """A panel's pixels, once it has some."""
    [source] = until(lambda: each(page, f'img[alt="{name}"][src]', "e.src"))
    return cv2.imdecode(np.frombuffer(base64.b64decode(source.partition(",")[2]), np.uint8), cv2.IMREAD_COLOR)


def near(pixels, colour):
    return (np.abs(pixels.astype(int) - colour).max(axis=2) < 45).astype(np.uint8)


def unwell(step, warnings, **states):
    window, snapshot, internals = step
    return window, changed(snapshot, health=changed(snapshot.health, warnings=warnings, **states)), internals


def test_the_page_shows_who_speaks_and_why_and_needs_nothing_from_elsewhere(played, viewer, page):
    rig, steps = played("stereo")
    window, snapshot, internals = max(steps, key=lambda step: step[2].itd_owners.count(step[1].speaker or 0))
    people = [changed(person, facing=person.speaking) for person in snapshot.people]
    snapshot = changed(snapshot, people=people, head=HeadPose(80.0))
    with service(rig, [(window, snapshot, changed(internals, lips={snapshot.speaker: 99.0}))]):
        until(lambda: is_live(page))
        assert texts(page, ".id") == [str(person.id) for person in people]
        assert texts(page, "#verdict") == [f"Only person {snapshot.speaker} speaks."]
        assert re.fullmatch(r"1\.\d\d m, 2\d° left", *texts(page, ".speaker .place"))
        assert texts(page, ".speaker .doing") == ["seen, facing"]
        assert texts(page, "li:not(.speaker) .doing") == ["seen, turned away"]
        assert re.fullmatch(r"speaks (9\d|100)% sound [5-9]\d% lips 100%", " ".join(texts(page, ".speaker .meter")))
        assert re.fullmatch(r"speaks \d% sound \d% lips –", " ".join(texts(page, "li:not(.speaker) .meter")))
        plan = picture(page, "From above")
        around = plan[-80:, plan.shape[1] // 2 - 45 : plan.shape[1] // 2 + 45]  # the robot
        body_px = np.argwhere(cv2.erode(near(around, NOBODY), np.ones((3, 3))))[:, 1] - 45
        assert body_px.max() > 25 > -body_px.min()  # its point is to the right of a head that is turned left
        fetched = page.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert all(name.startswith(viewer.url.partition("?")[0]) for name in fetched)
        assert not page.get_log("browser")


@pytest.mark.parametrize("kind", KINDS)
def test_it_learns_each_kind_of_head_from_the_service(played, page, kind):
    rig, steps = played(kind)
    with service(rig, steps[-3:]):
        until(lambda: is_live(page) and each(page, "img[src]", "e.alt") == PANELS[kind])
        assert texts(page, ".id") == [str(person.id) for person in steps[-1][1].people] != []
        assert bool(boxes(page, ".timeline")) == bool(boxes(page, ".meter")) == (kind != "camera only")
        assert all(box["width"] > box["height"] for box in boxes(page, ".picture"))  # upright, however it is mounted
        assert max(box["right"] for box in boxes(page, ".panel")) < boxes(page, "aside")[0]["left"]
        assert max(box["bottom"] for box in boxes(page, ".panel")) <= page.execute_script("return innerHeight")


def test_a_head_that_hears_only_through_bearings_has_speaking_rows(played, page):
    rig, steps = played("camera only")
    window, *rest = steps[-1]
    with service(rig, [(replace(window, controls=[Control(window.end_t, bearing=Bearing(20.0))]), *rest)]):
        until(lambda: is_live(page) and texts(page, ".meter") == 2 * ["speaks 0%"] and boxes(page, ".timeline"))


def test_it_follows_a_restart_with_other_channels_and_another_sense(played, page):
    rig, steps = played("sound only")
    with service(rig, [unwell(steps[-1], ["The microphones are swapped."], microphones="degraded")]):
        until(lambda: "swapped" in alerts(page))
    until(lambda: "edge-avloc run" in alerts(page) and "swapped" not in alerts(page))
    rig, steps = played("stereo")
    with service(changed(rig, microphones=changed(rig.microphones, channels=[1, 0])), steps[-3:]):
        until(lambda: is_live(page) and each(page, "img[src]", "e.alt") == PANELS["stereo"])
        assert not alerts(page)


def test_a_program_with_a_depth_camera_and_its_own_clock_can_be_watched_and_recorded(played, network, page, tmp_path):
    rig, steps = played("depth")
    localizer, windows = Localizer(changed(rig, history=History(5.0))), enumerate(itertools.cycle(steps))

    def push():
        count, (window, *_) = next(windows)
        localizer.push_frame(window.frames[0].pictures[0], (count + 0.5) * WINDOW_S, depth_mm=window.frames[0].depth)
        localizer.push_sound(window.sound.samples, count * WINDOW_S, window.sound.rate_hz)
        localizer.poll()

    with localizer.tap():
        until(lambda: push() or (each(page, "img[src]", "e.alt") == PANELS["depth"] and len(texts(page, ".id")) == 2))
        record.main(tmp_path / "out", write_rig(tmp_path, network), None, 0.36)
    assert [window.frames[0].depth_mm().max() for window in Recording(tmp_path / "out")] == 3 * [4500]
    until(lambda: "No service" in alerts(page))


def test_it_needs_no_rig_file(played, browser, no_other_service):
    rig, steps = played("sound only")
    with (
        service(changed(rig, network=Endpoints(publish="ipc://x")), steps[-3:]),
        viewing() as viewer,
    ):
        browser.get(viewer.url)
        until(lambda: is_live(browser))


def test_the_waiting_message_tells_no_service_from_a_starting_a_stalled_and_a_tapless_one(played, network, page):
    rig, steps = played("sound only")
    until(lambda: "No service is running" in alerts(page))
    assert "edge-avloc run" in texts(page, "[role=alert] code") and "`" not in alerts(page)
    with service(rig, []) as running:
        until(lambda: "is starting" in alerts(page))
        running.steps = steps[-3:]
        until(lambda: is_live(page))
        running.steps = []
        until(lambda: "stopped sending" in alerts(page) and boxes(page, ".stale"))
    until(lambda: "No service is running" in alerts(page))
    with closing(Publisher(network.publish)) as publisher:
        until(lambda: "is starting" in alerts(page))
        until(lambda: publisher.send(steps[-1][1]) or "tap = false" in alerts(page))


def test_windows_that_reach_the_viewer_late_are_not_live(played, page, monkeypatch):
    monkeypatch.setattr("edge_avloc.service.tap.Tapped", functools.partial(Tapped, made_t=time.monotonic() - 5))
    rig, steps = played("sound only")
    with service(rig, steps[-3:]):
        until(lambda: "too late to be live" in alerts(page))


@contextmanager
def link(port):
    """A relay to the viewer. While its event is clear it drops everything, and closes nothing."""
    is_up, peers, listener = threading.Event(), {}, socket.create_server(("127.0.0.1", 0))

    def relay():
        with suppress(ValueError, OSError):  # until the listener is closed
            while True:
                for end in select.select([listener, *peers], [], [], 0.1)[0]:
                    if end is listener:
                        near_end, far_end = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                        peers.update({near_end: far_end, far_end: near_end})
                    elif end in peers:
                        forward(end)
        for end in peers:
            end.close()

    def forward(end):
        with suppress(ConnectionError):
            if data := end.recv(1 << 16):
                return is_up.is_set() and peers[end].sendall(data)
        peers.pop(other := peers.pop(end)).close()
        other.close()

    is_up.set()
    with listener:
        threading.Thread(target=relay, daemon=True).start()
        yield listener.getsockname()[1], is_up


WATCH = """
window.seen = {};
const note = (name) => new MutationObserver(() => (seen[name] = performance.now()));
note("picture").observe(figure, { subtree: true, attributeFilter: ["src"] });
note("status").observe(document.getElementById("status"), { childList: true });
"""


def test_a_link_that_drops_traffic_dims_the_page_and_says_so_until_it_is_back(played, viewer, browser):
    rig, steps = played("sound only")
    with service(rig, steps[-3:]), link(viewer.port) as (port, is_up):
        browser.get(viewer.url.replace(f":{viewer.port}/", f":{port}/"))
        browser.execute_script(WATCH)
        until(lambda: is_live(browser) and browser.execute_script("return seen.picture"))
        is_up.clear()
        until(lambda: "link to the robot is down" in alerts(browser))
        assert texts(browser, "#status") == ["Not live"]
        assert float(*each(browser, "main", "getComputedStyle(e).opacity")) < 0.5
        assert browser.execute_script("return seen.status - seen.picture") < 5000  # 2500, unless the browser is starved
        is_up.set()
        until(lambda: is_live(browser))


@pytest.mark.parametrize("screen", ["laptop", "phone"])
def test_faults_come_first_are_announced_and_stay_text(played, page, screen):
    set_screen(page, screen)
    rig, steps = played("stereo")
    window, snapshot, internals = steps[-1]
    window = replace(window, frames=[], sound=None, camera_lost="gone", microphones_lost="gone")
    warnings = ["Set `device` to a camera.", MARKUP]
    with service(rig, [unwell((window, snapshot, internals), warnings, camera="lost", microphones="lost")]):
        until(lambda: texts(page, "#status") == ["Both senses lost"])
        assert texts(page, "[role=alert] p") == ["Set device to a camera.", MARKUP]
        assert each(page, "[role=alert] p *", "e.outerHTML") == ['<code class="">device</code>']
        red, green, _ = map(int, re.findall(r"\d+", *each(page, "#status", "getComputedStyle(e).color")))
        assert red > 1.5 * green
        assert boxes(page, "[role=alert]")[0]["bottom"] <= min(300, *(box["top"] for box in boxes(page, ".panel")))


def test_the_timeline_has_the_services_past_at_once_and_marks_what_nobody_heard(played, browser, viewer):
    def spans_s(selector):
        ages = each(browser, f"li:has(.speaking) {selector}", "[e.style.right, e.style.width].map(parseFloat)")
        return 0.3 * np.array([(right + width, right) for right, width in ages])  # each one's start and end, ago

    rig, steps = played("sound only")
    window, snapshot, internals = talking = next(step for step in reversed(steps) if step[1].speaker)
    quiet = window, changed(snapshot, people=[changed(each, speaking=False) for each in snapshot.people]), internals
    deaf, muted = replace(window, sound=None), replace(window, sound=replace(window.sound, samples=np.zeros((9, 2))))
    past = [talking, (deaf, *quiet[1:]), quiet, None, quiet, (muted, *quiet[1:])]
    with service(rig, [quiet], [step for step in past for _ in range(10)]):
        browser.get(viewer.url)
        until(lambda: is_live(browser))
        browser.execute_script("window.fetch = () => new Promise(() => {})")  # holds the page still
        until(lambda: not is_live(browser))
    [(start_s, end_s)], unknown_s = spans_s(".speaking"), spans_s(".unknown")
    assert start_s - end_s == pytest.approx(10 * WINDOW_S, abs=0.01)
    assert unknown_s[0] == pytest.approx([30, start_s], abs=0.01)  # before the service began
    assert (start_s - unknown_s[1:]) / WINDOW_S == pytest.approx(np.array([[10, 20], [30, 40], [50, 60]]), abs=0.1)


def test_a_phone_gets_one_column_with_text_at_its_full_size(played, page):
    set_screen(page, "phone")
    rig, steps = played("stereo")
    with service(rig, steps[-3:]):
        until(lambda: is_live(page))
        assert page.execute_script("return document.documentElement.scrollWidth") == 390
        assert all(box["width"] > 360 for box in boxes(page, ".panel, section"))
        assert min(each(page, "main *", "parseFloat(getComputedStyle(e).fontSize)")) >= 12
        for name in ("From above", "Time differences"):
            each(page, f'img[alt="{name}"]', "e.scrollIntoView()")
            until(lambda name=name: picture(page, name).shape[1] == 2 * 374)  # drawn for its box, and twice as fine
            title_rows = np.flatnonzero((picture(page, name)[:60, :200].min(axis=2) > 200).any(axis=1))
            assert np.ptp(title_rows) / 2 >= 10


def test_six_peoples_tags_do_not_cover_each_other_on_a_phone(played, page):
    set_screen(page, "phone")
    rig, steps = played("stereo", Scene(people=6, seconds=1.44))
    window, snapshot, internals = steps[-1]
    assert len(snapshot.people) == 6
    huddle = [changed(person, position_m=(2.0, 0.05 * person.id, 0.0)) for person in snapshot.people]
    one_way = [changed(cluster, itd_s=[0.0]) for cluster in internals.clusters]
    with service(rig, [(window, changed(snapshot, people=huddle), changed(internals, clusters=one_way))]):
        until(lambda: is_live(page))
        for name in ("First camera", "From above", "Time differences"):
            each(page, f'img[alt="{name}"]', "e.scrollIntoView()")
            until(lambda name=name: picture(page, name).shape[1] == 2 * 374)
            assert all(has_whole_tag(picture(page, name), person.id) for person in huddle)


def has_whole_tag(pixels, person_id):
    """Whether that person's colour runs all the way round a circle just within a tag's edge."""
    rim = cv2.circle(np.zeros((4 * PILL_RADIUS + 1,) * 2, np.uint8), (2 * PILL_RADIUS,) * 2, 2 * PILL_RADIUS - 4, 1)
    return cv2.erode(near(pixels, colour_of(person_id)), rim, borderValue=0).any()


@pytest.mark.parametrize("query", ["", "?key=guess"])
def test_without_the_key_it_shows_nothing_and_says_where_the_key_is(played, viewer, browser, query):
    rig, steps = played("stereo")
    with service(rig, steps[-3:]):
        browser.get(viewer.url.partition("?")[0] + query)
        until(lambda: "printed in its terminal" in alerts(browser))
        assert not boxes(browser, "img, .id")


def test_the_tap_is_read_only_while_a_page_is_open(played, page):
    rig, steps = played("sound only")
    with service(rig, steps[-3:]) as running:
        until(lambda: any(running.asked))
        page.get("about:blank")
        until(lambda: not any(running.asked[-8:]))
