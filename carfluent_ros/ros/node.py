"""The lifecycle node: configuring loads the models, and activating starts reading the cameras."""

import functools
import gc
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import rclpy
from diagnostic_msgs.msg import DiagnosticStatus
from diagnostic_updater import Updater
from rcl_interfaces.msg import SetParametersResult
from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions

from carfluent_ros.errors import InputError
from carfluent_ros.messages import topics
from carfluent_ros.ros.parameters import Parameters
from carfluent_ros.ros.stages import Active, Configured
from carfluent_ros.ros.transport import use_image_profile
from carfluent_ros.settings import LIVE
from carfluent_ros.system.process import tune_process
from carfluent_ros.system.shutdown import ShutdownHandler

_SUCCESS, _FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class PerceptionNode(LifecycleNode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(topics.NODE)
        self._configured: Configured | None = None
        self._active: Active | None = None
        self._diagnostics = Updater(self)
        self._diagnostics.setHardwareID("none")
        self._settings = Parameters(self)
        self._cameras: list[str] = []
        self._report_on(list(self._settings.read().each_camera()))
        self.add_on_set_parameters_callback(self._change)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        def configure() -> None:
            self._configured = Configured(self, self._settings.read())
            self._report_on(list(self._configured.outputs))

        return self._attempt(configure)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        def activate() -> None:
            if self._configured is not None:
                self._active = Active(self, self._settings.read(), self._configured)

        return self._attempt(activate)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._stop()
        return _SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.release()
        gc.collect()  # The networks are large, and nothing else may set off a collection.
        return _SUCCESS

    on_shutdown = on_error = on_cleanup

    def _attempt(self, step: Callable[[], None]) -> TransitionCallbackReturn:
        try:
            step()
        except (InputError, InvalidTopicNameException) as error:
            self.get_logger().error(str(error))
            return _FAILURE
        except Exception as error:  # noqa: BLE001 (rclpy would swallow it)
            self.get_logger().error(f"can't {step.__name__}: {error!r}")
            return _FAILURE
        return _SUCCESS

    def _stop(self) -> None:
        active, self._active = self._active, None
        if active is not None:
            active.close()

    def release(self) -> None:
        """End active fluents and let go of the models, from whatever state."""
        self._stop()
        if self._configured is not None:
            self._configured.close()
            self._configured = None

    def _change(self, changes: list[Parameter]) -> SetParametersResult:
        ours = {each.name: each.value for each in changes if each.name in self._settings}
        if self._configured is not None and (fixed := ours.keys() - LIVE):
            reason = f"{min(fixed)} is read while configuring; clean the node up first"
            return SetParametersResult(successful=False, reason=reason)
        try:
            settings = self._settings.read(ours)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        if self._active is not None:
            self._active.worker.settings = settings
        return SetParametersResult(successful=True)

    def _report_on(self, cameras: list[str]) -> None:
        if cameras != self._cameras:
            for camera in self._cameras:
                self._diagnostics.removeByName(camera)
            for camera in cameras:
                self._diagnostics.add(camera, functools.partial(self._report, camera))
            self._cameras = cameras

    def _report(self, camera: str, status: Any) -> Any:
        if self._active is not None:
            return self._active.lanes[camera].health.report(status)
        status.summary(DiagnosticStatus.WARN, "not active")
        return status


def _refuse(problem: str) -> NoReturn:
    sys.stderr.write(f"carfluent: {problem}\n")
    sys.exit(2)


def main(ending: ShutdownHandler) -> None:
    tune_process()
    use_image_profile()
    # rclpy's own handlers would close the context before the last events are published.
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = PerceptionNode()
    except RuntimeError as error:  # Such as a parameter file that rcl can't parse.
        _refuse(f"{str(error).partition(', at ')[0]}; check the arguments")
    except InputError as error:
        _refuse(str(error))
    try:
        transitions = node.trigger_configure, node.trigger_activate
        if node.get_parameter("autostart").value and any(go() != _SUCCESS for go in transitions):
            sys.exit(2)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        ending.on_shutdown = lambda: None
        while not ending.is_requested:
            executor.spin_once(timeout_sec=0.1)
    finally:
        node.release()
        node.destroy_node()
        rclpy.try_shutdown()
