"""The works that the methods text cites."""

from typing import NamedTuple


class Reference(NamedTuple):
    citation: str
    entry: str


D2B_PAPER = Reference(
    "Xu et al., 2020",
    "Xu, Q., Tao, G. and Zhang, X. (2020). D²B: Deep distribution bound for natural-looking "
    "adversarial attack. arXiv:2006.07258.",
)
# By the attack's family.
ATTACK_REFERENCES = {
    "BIM": Reference(
        "Kurakin et al., 2017",
        "Kurakin, A., Goodfellow, I. and Bengio, S. (2017). Adversarial examples in the physical "
        "world. ICLR Workshop.",
    ),
    "D2B": D2B_PAPER,
    "HC": Reference(
        "Rozsa et al., 2016",
        "Rozsa, A., Rudd, E. M. and Boult, T. E. (2016). Adversarial diversity and hard positive "
        "generation. CVPR Workshops.",
    ),
    "Sparse": Reference(
        "Croce and Hein, 2019",
        "Croce, F. and Hein, M. (2019). Sparse and imperceivable adversarial attacks. ICCV.",
    ),
    "FS": Reference(
        "Xu et al., 2021",
        "Xu, Q., Tao, G., Cheng, S. and Zhang, X. (2021). Towards feature space adversarial "
        "attack by style perturbation. AAAI.",
    ),
    "SM": Reference(
        "Bhattad et al., 2020",
        "Bhattad, A., Chong, M. J., Liang, K., Li, B. and Forsyth, D. A. (2020). Unrestricted "
        "adversarial examples via semantic manipulation. ICLR.",
    ),
}
_HU = Reference(
    "Hu et al., 2019",
    "Hu, S., Yu, T., Guo, C., Chao, W.-L. and Weinberger, K. Q. (2019). A new defense against "
    "adversarial images: Turning a weakness into a strength. NeurIPS.",
)
# By the defence's name.
DEFENCE_REFERENCES = {
    "squeezing": Reference(
        "Xu et al., 2018",
        "Xu, W., Evans, D. and Qi, Y. (2018). Feature squeezing: Detecting adversarial examples "
        "in deep neural networks. NDSS.",
    ),
    "hu": _HU,
    "hu-full": _HU,
}
