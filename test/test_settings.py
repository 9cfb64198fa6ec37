import yaml
from builders import ROOT

from carfluent_ros.ros.settings import NodeSettings


def test_the_parameter_file_holds_every_default():
    document = yaml.safe_load((ROOT / "config/perception.yaml").read_text())

    assert document["/**/carfluent"]["ros__parameters"] == NodeSettings().model_dump(
        exclude={"autostart", "cameras"}
    )


def test_the_manual_lists_every_parameter_as_it_is_defined():
    manual = (ROOT / "docs/parameters.md").read_text()
    for name, field in NodeSettings.model_fields.items():
        if name == "cameras":
            continue
        default = yaml.safe_dump([field.default], default_flow_style=True).strip("[]\n")
        assert f"| `{name}` | `{default}` | {field.description} |" in manual
