"""What a task's image or Dockerfile is built from."""

import pytest

from bulkhead.adapters._templates import Source, name


def test_an_image_becomes_a_dockerfile():
    image = "registry.test:5000/team/app_1:v1.2-a@sha256:00ff"

    assert Source.of_image(image) == Source(f"FROM {image}\n")


@pytest.mark.parametrize("image", ["", "app\nRUN id", "app\n", "app AS b", "$APP", "--platform=a"])
def test_an_images_name_cannot_be_more_than_a_name(image):
    with pytest.raises(ValueError, match="not the name of an image"):
        Source.of_image(image)


def test_the_same_text_in_another_directory_is_another_template(tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM base\nCOPY . .")
    contexts = (None, tmp_path, tmp_path / "other")
    sources = (Source.of_dockerfile(tmp_path / "Dockerfile", each) for each in contexts)
    default, same, other = (name("inspect", each) for each in sources)

    assert default == same != other
